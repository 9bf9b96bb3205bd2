import { grouped } from "../../../data/grouped.ts";
import type { NodeDescription } from "../../../sdk/provider.ts";
import { hostNetworkAdvice } from "../../protocol/network.ts";

type Conditions = NonNullable<NodeDescription["conditions"]>;

/** True while the gateway of every real node has a session with the hub. */
export const reachableCondition = "farlet.io/PodsReachable";
/** Kubernetes's own. True while the hub's host cannot give pods their network. */
export const networkCondition = "NetworkUnavailable";
/** True while a pod waits for its network on a host other than the hub's. */
export const jobNetworkCondition = "farlet.io/JobNetworkUnavailable";

export const withoutGateway =
  'Pods of this entry reach one another and their Services. Other nodes and their pods do not reach them: that needs the gateway of "farlet manifests --gateway"';

export function withAdvice(trouble: string): string {
  return `The pod network is not ready: ${trouble}. ${hostNetworkAdvice}`;
}

function someOf(items: string[], most: number, separator: string): string {
  return items.slice(0, most).join(separator) + (items.length > most ? ` and ${items.length - most} more` : "");
}

export const unknownReachability = {
  type: reachableCondition,
  status: "Unknown",
  reason: "Starting",
  message: "farlet has not yet read the cluster's gateways",
};

/** `lacking` says why each real node is cut off, and is undefined in a cluster without a gateway. */
export function reachability(lacking: Record<string, string> | undefined): Conditions[number] {
  const type = reachableCondition;
  if (!lacking) return { type, status: "False", reason: "NoGateway", message: withoutGateway };
  const causes = Array.from(
    grouped(Object.entries(lacking), ([, why]) => [why]),
    ([why, nodes]) =>
      `${someOf(
        nodes.map(([name]) => name),
        10,
        ", ",
      )} (${why})`,
  );
  if (causes.length === 0) {
    const message = "Pods of every real node and of this entry reach one another";
    return { type, status: "True", reason: "GatewaysConnected", message };
  }
  const message = `These nodes and their pods do not reach this entry's: ${someOf(causes, 5, "; ")}`;
  return { type, status: "False", reason: "GatewayNotConnected", message };
}

/** `NetworkUnavailable` taints the node, so new pods wait or go elsewhere. One compute host's trouble must not do that. */
export function networkConditions(trouble: string | undefined, inJob: string | undefined): Conditions {
  return [
    trouble === undefined
      ? { type: networkCondition, status: "False", reason: "PodNetwork", message: "Each pod has its own address" }
      : { type: networkCondition, status: "True", reason: "PodNetworkNotReady", message: withAdvice(trouble) },
    ...(inJob === undefined
      ? []
      : [{ type: jobNetworkCondition, status: "True", reason: "PodNetworkNotReady", message: inJob }]),
  ];
}
