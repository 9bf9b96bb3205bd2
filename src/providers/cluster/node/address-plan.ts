/** Whether pods' addresses pass between the clusters. One does only if it can be reached, and means one pod. */

import { type Node, podCIDRsOf, providerLabel } from "../../../exports/kube.ts";
import { isRealNode } from "../../../exports/pods.ts";
import {
  type Cause,
  type Cidr,
  formatCidr,
  messageOf,
  overlap,
  parseAddress,
  parseCidr,
} from "../../../exports/sdk.ts";
import type { ClusterOptions } from "../options.ts";
import { rangesAsSeen } from "../remap.ts";
import { publishedRanges } from "./describe.ts";
import type { TunnelEndpoint } from "./kinds.ts";

export interface NetworkFacts {
  /** Undefined while the key is unset and there has been no tunnel. */
  network: ClusterOptions["network"];
  tunnel: TunnelEndpoint["spec"];
  /** The pod ranges of the nodes on each side. */
  homeRanges: string[];
  remoteRanges: string[];
  /** With `gateway`: what the tunnel does not lead to at home, even within its ranges. */
  bypassed?: string[];
}

export interface AddressPlan {
  /** Why no address passes, unless the operator wants none to. */
  problem?: Cause;
  /** The remote's pod ranges, as they are or would be seen at home. */
  shown: string[];
  /** The ranges at home in which no remote pod may be shown. */
  taken: Cidr[];
}

/** A node for another cluster has its pods in that cluster's ranges. Nodes for the same cluster share them. */
export function rangesAtHome(nodes: readonly Node[], own: { node: string; remoteId: string | undefined }): string[] {
  const ranges = nodes.flatMap((node) => {
    if (node.metadata?.name === own.node) return [];
    return node.metadata?.labels?.[providerLabel] === "cluster"
      ? publishedRanges(node, own.remoteId)
      : podCIDRsOf(node);
  });
  return [...new Set(ranges)].sort();
}

/** The nodes' own addresses, and the pods of nodes that run no gateway. */
export function rangesBesideGateways(nodes: readonly Node[]): string[] {
  const ranges = nodes.flatMap((node) => [
    ...(isRealNode(node) ? [] : podCIDRsOf(node)),
    ...(node.status?.addresses ?? []).map(({ address }) => address).filter((address) => parseAddress(address)),
  ]);
  return [...new Set(ranges)].sort();
}

export function isTunnelled(network: NetworkFacts["network"]): boolean {
  return network === "tunnel" || network === "gateway";
}

function firstOverlap(
  seen: readonly Cidr[],
  own: readonly Cidr[],
  [here, there]: [string, string],
): string | undefined {
  for (const range of seen) {
    const other = own.find((one) => overlap(one, range));
    if (other)
      return `Pods ${there} would be seen within ${formatCidr(range)}, and pods ${here} have ${formatCidr(other)}.`;
  }
  return undefined;
}

export function addressPlan({ network, tunnel, homeRanges, remoteRanges }: NetworkFacts): AddressPlan {
  const none = { shown: [], taken: [] };
  if (network === "none" || (isTunnelled(network) && !tunnel)) return none;
  if (network === undefined) {
    const message =
      "Pods' addresses are withheld. If the pods of the two clusters reach each other, set network: direct for this node. If they need not, set network: none.";
    return { ...none, problem: { reason: "NetworkUnset", message } };
  }
  const { homePods = [], remotePods = [] } = (isTunnelled(network) && tunnel) || {};
  try {
    const [home, remote] = [homeRanges.map(parseCidr), remoteRanges.map(parseCidr)];
    const [seenAtHome, seenThere] = [rangesAsSeen(remote, remotePods), rangesAsSeen(home, homePods)];
    const taken = [...home, ...homePods.map(({ cidr }) => parseCidr(cidr))];
    const takenThere = [...remote, ...remotePods.map(({ cidr }) => parseCidr(cidr))];
    const clash =
      firstOverlap(seenAtHome, taken, ["at home", "in the remote"]) ??
      firstOverlap(seenThere, takenThere, ["in the remote", "at home"]);
    const advice = "Addresses are withheld until a TunnelEndpoint gives each side's range a free alias.";
    return {
      problem: clash === undefined ? undefined : { reason: "RangesOverlap", message: `${clash} ${advice}` },
      shown: [...new Set(seenAtHome.map(formatCidr))],
      taken,
    };
  } catch (error) {
    const message = `Addresses are withheld, as the TunnelEndpoint is ambiguous: ${messageOf(error)}.`;
    return { ...none, problem: { reason: "TunnelInvalid", message } };
  }
}
