/** Which gateways a hub takes as peers, and what lies behind each. */

import { parseNetwork, withinAny } from "../../../data/ip.ts";
import { podCIDRsOf } from "../../../kube/api/nodes.ts";
import type { Node } from "../../../kube/api/types.ts";
import { gatewayRange, hubContactOf, isRealNode, type PodGateway } from "../../protocol/gateway.ts";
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

/** `routes` are the ranges that its node's pods lie in, and `behind` those of them that are its own. */
function claimsOf({ spec }: PodGateway, node: Node): { routes: string[]; behind: string[] } {
  if (spec.podRanges.length === 0) {
    const ranges = podCIDRsOf(node).filter(isIPv4Range);
    return { routes: ranges, behind: ranges };
  }
  const routes = spec.podRanges.filter(isIPv4Range);
  const pods = spec.pods.filter(withinAny(routes.map(parseNetwork)));
  return { routes, behind: pods.map((address) => `${address}/32`).filter(isIPv4Range) };
}

export function planGateways({ gateways, nodes, publicKey, heard, ...own }: GatewayFacts): GatewayPlan {
  const plan: GatewayPlan = { peers: {}, routes: [], lacking: {} };
  const taken: Taken[] = [
    ...own.ranges.map((range) => ({ range, by: "this entry's pods" })),
    ...own.serviceRanges.map((range) => ({ range, by: "the cluster's Services" })),
    ...nodes.flatMap(addressesOf),
  ];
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
  const taking = real
    .sort((a, b) => (a.name < b.name ? -1 : 1))
    .flatMap(({ node, name }) => {
      const gateway = byNode.get(name);
      const refuse = (why: string): [] => ((plan.lacking[name] = why), []);
      if (!gateway) return refuse("it has no gateway");
      const { spec } = gateway;
      const claims = claimsOf(gateway, node);
      if (claims.routes.length === 0) return refuse("it has no podCIDR: give the gateway --pod-ranges");
      if (!isGatewayAddress(spec.address)) return refuse(`its gateway's address is not in ${gatewayRange}`);
      const clash = claims.routes.map((range) => !routes.has(range) && whyTaken(range, taken)).find(Boolean);
      if (clash) return refuse(`its pods' range ${clash}`);
      for (const range of claims.routes) routes.add(range);

      const isHeard = heard?.includes(spec.publicKey);
      const report = spec.hubs.find((hub) => hub.publicKey === publicKey);
      if (!report || report.trouble || !isHeard)
        plan.lacking[name] = report?.trouble ?? "its gateway has no session with the hub";
      if (report && !report.trouble && isHeard !== false) {
        for (const hub of spec.hubs)
          if (!hub.trouble && !ways.has(hub.publicKey)) ways.set(hub.publicKey, spec.publicKey);
      }
      return { key: spec.publicKey, isHeard: isHeard === true, behind: [`${spec.address}/32`, ...claims.behind] };
    });
  // A gateway that has died still names pods whose addresses may have moved to another node.
  for (const { key, behind } of taking.sort((a, b) => Number(b.isHeard) - Number(a.isHeard))) give(key, behind);

  for (const node of nodes) {
    const other = hubContactOf(node)?.publicKey;
    const way = other && other !== publicKey && ways.get(other);
    if (!way) continue;
    const ranges = rangesOf(node).filter((range) => isIPv4Range(range) && !whyTaken(range, taken));
    give(way, ranges);
    for (const range of ranges) routes.add(range);
  }
  if (taking.length > 0) plan.routes = [gatewayRange, ...routes].sort();
  return plan;
}
