import type { Node, NodeSelector, NodeSelectorRequirement, PodSpec } from "./types.ts";

function integer(text: string | undefined): number {
  return /^[-+]?\d+$/.test(text ?? "") ? Number(text) : NaN;
}

export function meetsRequirement(
  { operator, values = [] }: NodeSelectorRequirement,
  value: string | undefined,
): boolean {
  const listed = value !== undefined && values.includes(value);
  switch (operator) {
    case "In":
      return listed;
    case "NotIn":
      return !listed;
    case "Exists":
      return value !== undefined;
    case "DoesNotExist":
      return value === undefined;
    case "Gt":
      return integer(value) > integer(values[0]);
    case "Lt":
      return integer(value) < integer(values[0]);
    default:
      return false;
  }
}

/** One term must hold in all its parts. An empty term selects nothing. */
export function selectsNode({ nodeSelectorTerms }: NodeSelector, { metadata }: Node): boolean {
  const labels = new Map(Object.entries(metadata?.labels ?? {}));
  return nodeSelectorTerms.some(
    ({ matchExpressions = [], matchFields = [] }) =>
      matchExpressions.length + matchFields.length > 0 &&
      matchExpressions.every((requirement) => meetsRequirement(requirement, labels.get(requirement.key))) &&
      matchFields.every((requirement) => meetsRequirement(requirement, metadata?.name)),
  );
}

/** Whether the node meets the pod's `nodeSelector` and its required affinity. */
export function fitsNode({ nodeSelector = {}, affinity }: PodSpec, node: Node): boolean {
  const required = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  const labelled = Object.entries(nodeSelector).every(([key, value]) => node.metadata?.labels?.[key] === value);
  return labelled && (!required || selectsNode(required, node));
}
