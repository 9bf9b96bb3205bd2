import type { PersistentVolumeClaim } from "../kube/types.ts";
import { classOf } from "../storage/decisions.ts";
import { isDefaultPartition, type Destination } from "./destination.ts";
import { additions, type Addition } from "./json-patch.ts";

export interface ServedClass {
  className: string | undefined;
  /** What the nodes have that can mount its volumes. */
  nodeLabels: Record<string, string>;
}

const selectedNode = "volume.kubernetes.io/selected-node";

/**
 * What has a claim provisioned without a scheduler. The API server gives out the default class before it calls a
 * webhook, so a claim that still has none would otherwise get none.
 */
export function mutateClaim(
  claim: PersistentVolumeClaim,
  { nodes, node }: Destination,
  { className, nodeLabels }: ServedClass,
): Addition[] {
  const wantsExistingVolume = Boolean(claim.spec?.volumeName || claim.spec?.selector);
  if (className === undefined || (classOf(claim) ?? className) !== className || wantsExistingVolume) return [];
  const able = (node ? [node] : nodes).filter(({ labels }) =>
    Object.entries(nodeLabels).every(([key, value]) => labels[key] === value),
  );
  const chosen = able.find(isDefaultPartition) ?? able[0];
  if (!chosen) return [];

  const values: [string[], unknown][] = [];
  if (classOf(claim) === undefined) values.push([["spec", "storageClassName"], className]);
  if (!claim.metadata?.annotations?.[selectedNode]) {
    values.push([["metadata", "annotations", selectedNode], chosen.name]);
  }
  return additions(claim, values);
}
