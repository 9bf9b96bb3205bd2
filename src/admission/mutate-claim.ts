import { writersOf } from "../kube/api/managed-fields.ts";
import type { PersistentVolumeClaim } from "../kube/api/types.ts";
import { classOf } from "../storage/decisions.ts";
import { isDefaultPartition, type Candidate, type Destination } from "./destination.ts";
import { additions, type Addition } from "./json-patch.ts";

export interface ServedClass {
  className: string | undefined;
  /** What the nodes have that can mount its volumes. */
  nodeLabels: Record<string, string>;
  /** They could not mount a volume of the cluster's default class. */
  isOnly?: boolean;
}

const selectedNode = "volume.kubernetes.io/selected-node";

/** The API server records who set each field, and only then gives out the default class. */
function hasChosenClass(claim: PersistentVolumeClaim): boolean {
  const { metadata = {}, spec } = claim;
  if (classOf({ metadata: { annotations: metadata.annotations } }) !== undefined) return true;
  const wasWritten = !metadata.managedFields?.length || writersOf(metadata, "spec", "storageClassName").length > 0;
  return spec?.storageClassName !== undefined && wasWritten;
}

/** The class that the claim is to have, and the node to make its volume for. */
function provisioning(
  claim: PersistentVolumeClaim,
  nodes: Candidate[],
  served: ServedClass | undefined,
): [className: string, node: Candidate] | undefined {
  const own = nodes.find(({ ownClass }) => ownClass);
  // Such a node could not mount a volume of the cluster's default class.
  if (own?.ownClass) return hasChosenClass(claim) ? undefined : [own.ownClass, own];
  const { className, nodeLabels = {}, isOnly } = served ?? {};
  const asked = isOnly && !hasChosenClass(claim) ? undefined : classOf(claim);
  if (className === undefined || (asked ?? className) !== className) return undefined;
  const able = nodes.filter(({ labels }) => Object.entries(nodeLabels).every(([key, value]) => labels[key] === value));
  const chosen = able.find(isDefaultPartition) ?? able[0];
  return chosen && [className, chosen];
}

/** What gives a claim a class that its namespace's nodes can mount, and has it provisioned without a scheduler. */
export function mutateClaim(
  claim: PersistentVolumeClaim,
  { nodes, node }: Destination,
  served: ServedClass | undefined,
): Addition[] {
  if (claim.spec?.volumeName || claim.spec?.selector) return [];
  const [className, chosen] = provisioning(claim, node ? [node] : nodes, served) ?? [];
  if (!chosen) return [];

  const values: [string[], unknown][] = [];
  if (classOf(claim) !== className) values.push([["spec", "storageClassName"], className]);
  if (!claim.metadata?.annotations?.[selectedNode]) {
    values.push([["metadata", "annotations", selectedNode], chosen.name]);
  }
  return additions(claim, values);
}
