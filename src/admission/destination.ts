import { asLabelValue } from "../kube/api/names.ts";
import { defaultClassAnnotation, entryLabel } from "../kube/api/nodes.ts";
import type { Node, Taint } from "../kube/api/types.ts";
import { readManagedKeys } from "../kubelet/node/managed-keys.ts";
import { taintKey } from "../kubelet/node/node-object.ts";

/** On a namespace, it names an entry of `providers` by its `node`, or one node of an entry. */
export const namespaceLabel = "farlet.io/provider";
export const defaultPartitionLabel = "slurm.farlet.io/default-partition";

export interface Candidate {
  name: string;
  labels: Record<string, string>;
  /** Set if it has volumes of its own, and mounts no others. */
  ownClass?: string;
  /** Only those that farlet put there: a cordon or an operator's own taint still keeps pods away. */
  taints: Taint[];
}

export interface Entry {
  /** The value of its nodes' `entryLabel`. */
  name: string;
  /** What its nodes are expected to have, while it has none. */
  taints: Taint[];
}

/** Where a namespace's pods are to go. */
export interface Destination {
  entry: string;
  /** All of the entry's, by name. */
  nodes: Candidate[];
  /** The one that the namespace names, if it does. */
  node: Candidate | undefined;
  taints: Taint[];
}

export function candidateOf(node: Node): Candidate {
  const ours = readManagedKeys(node).taints;
  return {
    name: node.metadata?.name ?? "",
    labels: node.metadata?.labels ?? {},
    ownClass: node.metadata?.annotations?.[defaultClassAnnotation],
    taints: (node.spec?.taints ?? []).filter((taint) => ours.includes(taintKey(taint))),
  };
}

export function isDefaultPartition({ labels }: Candidate): boolean {
  return labels[defaultPartitionLabel] === "true";
}

/** The values of `namespaceLabel` that have a destination. */
export function destinationNames(entries: readonly Entry[], nodes: readonly Candidate[]): string[] {
  return [...new Set([...entries, ...nodes].map(({ name }) => asLabelValue(name)))].sort();
}

/** A name that is both an entry's and a node's means the entry. */
export function destinationOf(
  name: string,
  entries: readonly Entry[],
  candidates: readonly Candidate[],
): Destination | undefined {
  const namesEntry = entries.some((entry) => entry.name === name);
  const node = namesEntry ? undefined : candidates.find((candidate) => asLabelValue(candidate.name) === name);
  const entry = entries.find((each) => each.name === (node ? node.labels[entryLabel] : name));
  if (!entry) return undefined;
  const nodes = candidates
    .filter(({ labels }) => labels[entryLabel] === entry.name)
    .sort((a, b) => (a.name < b.name ? -1 : 1));
  const taints = nodes.length > 0 ? nodes.flatMap((each) => each.taints) : entry.taints;
  return { entry: entry.name, nodes, node, taints };
}
