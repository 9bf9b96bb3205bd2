import type { PodSpec } from "../../../kube/types.ts";
import type { ClusterOptions } from "../options.ts";

/** The labels of nodes that stand for yet another cluster. */
const onward = { "farlet.io/provider": "cluster", "liqo.io/type": "virtual-node" };

export function leadsOnward(labels: Record<string, string>): boolean {
  return Object.entries(onward).some(([key, value]) => labels[key] === value);
}

/** Replaces all that a pod says about where it runs, which was meant for the nodes and classes at home. */
export function placement(options: Pick<ClusterOptions, "remoteNodeSelector" | "remoteTolerations">): Partial<PodSpec> {
  const matchExpressions = Object.entries(onward).map(([key, value]) => ({ key, operator: "NotIn", values: [value] }));
  return {
    nodeName: undefined,
    nodeSelector: options.remoteNodeSelector,
    tolerations: options.remoteTolerations,
    affinity: {
      nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchExpressions }] } },
    },
    topologySpreadConstraints: undefined,
    schedulerName: undefined,
    schedulingGates: undefined,
    priority: undefined,
    priorityClassName: undefined,
    preemptionPolicy: undefined,
    overhead: undefined,
  };
}
