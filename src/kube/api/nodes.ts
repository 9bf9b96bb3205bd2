import type { Node, NodeCondition, ObjectReference } from "./types.ts";

/** Every node of farlet's has this label, with its provider's type. */
export const providerLabel = "farlet.io/provider";

/** Every node of farlet's has this label, with the `node` of its entry in the configuration. */
export const entryLabel = "farlet.io/entry";

/** Has the name of a node whose `kubernetes.io/hostname` others may share. */
export const nodeNameLabel = "farlet.io/node";
/** An annotation: the StorageClass that `admission` gives to a claim for this node that names none. */
export const defaultClassAnnotation = "farlet.io/default-storage-class";
export const noLoadBalancersLabel = "node.kubernetes.io/exclude-from-external-load-balancers";
/** Azure's controllers neither delete nor route to a node that has this as "false". A kubelet may set it too. */
export const azureManagedLabel = "kubernetes.azure.com/managed";

/** A condition that is True on a node that takes no new pods, and whose pods serve as before. */
export const podsServingCondition = "farlet.io/PodsServing";

/** False on a node that is Ready for the pods that it has, and whose backend takes no more. */
export const takesJobsCondition = "TakesJobs";

export function nodeCondition({ status }: Node, type: string): NodeCondition | undefined {
  return status?.conditions?.find((condition) => condition.type === type);
}

export function podCIDRsOf({ spec }: Node): readonly string[] {
  return spec?.podCIDRs ?? (spec?.podCIDR ? [spec.podCIDR] : []);
}

export function nodeReference({ metadata: { name, uid } = {} }: Node): ObjectReference {
  return { apiVersion: "v1", kind: "Node", name, uid };
}
