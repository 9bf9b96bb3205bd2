/** Which gateways a hub takes as peers, and what lies behind each. */

import { parseNetwork, withinAny } from "../../../data/ip.ts";
import { podCIDRsOf } from "../../../kube/api/nodes.ts";
import type { Node } from "../../../kube/api/types.ts";
import { gatewayRange, hubContactOf, isRealNode, type GatewaySpec, type PodGateway } from "../../protocol/gateway.ts";
import { addressesOf, isIPv4Range, rangesOf, whyTaken, type Taken } from "./ranges.ts";

export interface GatewayFacts {
  gateways: readonly PodGateway[];
  nodes: readonly Node[];
  /** The hub's own. */
  publicKey: string;
  ranges: readonly string[];
  serviceRanges: readonly string[];
  /** The keys of the peers that the hub has a session with. Undefined while it has not said. */
  heard: readonly string[] | undefined;
}

export interface GatewayPlan {
  /** The ranges behind each public key. */
  peers: Record<string, string[]>;
  /** They cover all of those, and change with nodes and entries, but not with pods. */
  routes: string[];
  /** Why a real node's pods do not reach the hub's, by its name. */
  lacking: Record<string, string>;
}

const isGatewayAddress = withinAny([parseNetwork(gatewayRange)]);

interface Claims {
  spec: GatewaySpec;
  /** The ranges that its node's pods lie in. */
  routes: string[];
  /** What of them is its own, and its address. */
  behind: string[];
}

/** Text says why the node's gateway cannot be a peer. */
function claimsOf(gateway: PodGateway | undefined, node: Node, taken: readonly Taken[]): Claims | string {
  if (!gateway) return "it has no gateway";
  const { spec } = gateway;
  const followsPods = spec.podRanges.length > 0;
  const routes = (followsPods ? spec.podRanges : podCIDRsOf(node)).filter(isIPv4Range);
  if (routes.length === 0) return "it has no podCIDR: give the gateway --pod-ranges";
  if (!isGatewayAddress(spec.address)) return `its gateway's address is not in ${gatewayRange}`;
  const clash = routes.map((range) => whyTaken(range, taken)).find(Boolean);
  if (clash) return `its pods' range ${clash}`;
  const pods = followsPods ? spec.pods.filter(withinAny(routes.map(parseNetwork))) : [];
  const single = [spec.address, ...pods].map((address) => `${address}/32`).filter(isIPv4Range);
  return { spec, routes, behind: followsPods ? single : [...single, ...routes] };
}

export function planGateways({ gateways, nodes, publicKey, heard, ...own }: GatewayFacts): GatewayPlan {
  const plan: GatewayPlan = { peers: {}, routes: [], lacking: {} };
  // A farlet that runs in a pod gives its nodes an address of a real node's range.
  const takenForReal: Taken[] = [
    ...own.ranges.map((range) => ({ range, by: "this entry's pods" })),
    ...own.serviceRanges.map((range) => ({ range, by: "the cluster's Services" })),
    ...nodes.filter(isRealNode).flatMap(addressesOf),
  ];
  const taken = [...takenForReal, ...nodes.filter((node) => !isRealNode(node)).flatMap(addressesOf)];
  const byNode = new Map(gateways.map((gateway) => [gateway.metadata?.name, gateway]));
  const [routes, given] = [new Set<string>(), new Set<string>()];
  /** WireGuard has a range behind one peer only. */
  const give = (key: string, ranges: string[]): void => {
    (plan.peers[key] ??= []).push(...ranges.filter((range) => !given.has(range)));
    for (const range of ranges) given.add(range);
  };
  /** For each other hub, the first gateway that both reach. Its farlet comes to the same one. */
  const ways = new Map<string, string>();

  const real = nodes.filter(isRealNode).map((node) => ({ node, name: node.metadata?.name ?? "" }));
  const taking: { key: string; isHeard: boolean; behind: string[] }[] = [];
  for (const { node, name } of real.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    const claims = claimsOf(byNode.get(name), node, takenForReal);
    if (typeof claims === "string") {
      plan.lacking[name] = claims;
      continue;
    }
    const { publicKey: key, hubs } = claims.spec;
    const [isHeard, report] = [heard?.includes(key), hubs.find((hub) => hub.publicKey === publicKey)];
    const isReached = report !== undefined && !report.trouble;
    if (!isReached || !isHeard) plan.lacking[name] = report?.trouble ?? "its gateway has no session with the hub";
    if (isReached && isHeard !== false)
      for (const hub of hubs) if (!hub.trouble && !ways.has(hub.publicKey)) ways.set(hub.publicKey, key);
    for (const range of claims.routes) routes.add(range);
    taking.push({ key, isHeard: isHeard === true, behind: claims.behind });
  }
  // A gateway that has died still names pods whose addresses may have moved to another node.
  for (const { key, behind } of taking.sort((a, b) => Number(b.isHeard) - Number(a.isHeard))) give(key, behind);

  const served = new Set(
    gateways.flatMap(({ spec }) => spec.hubs.flatMap((hub) => (hub.isRefused ? [] : hub.publicKey))),
  );
  for (const node of nodes) {
    const other = hubContactOf(node)?.publicKey;
    if (!other || other === publicKey || !served.has(other)) continue;
    const ranges = rangesOf(node).filter((range) => isIPv4Range(range) && !whyTaken(range, taken));
    // While there is no way, the hub refuses them, and jobs keep their routes.
    for (const range of ranges) routes.add(range);
    const way = ways.get(other);
    if (way) give(way, ranges);
  }
  if (taking.length > 0) plan.routes = [gatewayRange, ...routes].sort();
  return plan;
}
