import type { NodeDescription } from "../../../sdk/provider.ts";
import { hostNetworkAdvice } from "../../protocol/network.ts";

type Conditions = NonNullable<NodeDescription["conditions"]>;

/** False while the rest of the cluster has no way to a node's pods. */
export const reachableCondition = "farlet.io/PodsReachable";
/** True while a pod waits for its network on a host other than the hub's. */
export const jobNetworkCondition = "farlet.io/JobNetworkUnavailable";

export const withoutGateway =
  "Pods of this entry reach one another and their Services. Other nodes and their pods do not reach them: that needs a gateway";

export function withAdvice(trouble: string): string {
  return `The pod network is not ready: ${trouble}. ${hostNetworkAdvice}`;
}

/** `NetworkUnavailable` taints the node, so new pods wait or go elsewhere. One compute host's trouble must not do that. */
export function networkConditions(trouble: string | undefined, inJob: string | undefined): Conditions {
  return [
    trouble === undefined
      ? { type: "NetworkUnavailable", status: "False", reason: "PodNetwork", message: "Each pod has its own address" }
      : { type: "NetworkUnavailable", status: "True", reason: "PodNetworkNotReady", message: withAdvice(trouble) },
    { type: reachableCondition, status: "False", reason: "NoGateway", message: withoutGateway },
    ...(inJob === undefined
      ? []
      : [{ type: jobNetworkCondition, status: "True", reason: "PodNetworkNotReady", message: inJob }]),
  ];
}
