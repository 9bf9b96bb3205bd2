/** What one gateway of a peering makes of the plan: its peers, its routes and its rules. */

import { covers, formatCidr, parseCidr } from "../../data/ip.ts";
import type { TunnelAddress, TunnelPlan } from "../../pods/protocol/peering.ts";
import type { LinkSetup } from "../link.ts";
import { clampSegments, rangeSet } from "../rules.ts";

/** Of the probes, on each gateway's own address. It is below the ports that Linux gives out. */
export const probePort = 29_850;

export interface Peer {
  publicKey: string;
  /** Tried in turn while it is silent. */
  endpoints: TunnelAddress[];
  /** Its own, which the probes go to. */
  address: string;
  /** The sources that it may send from. */
  allowed: string[];
}

export interface Layout extends LinkSetup {
  peers: Peer[];
}

export interface Place {
  link: string;
  /** The routing table for what arrives on the link. */
  table: number;
  publicKey: string;
}

function asSeen(pods: readonly string[], { ranges }: TunnelPlan): string[] {
  const aliases = ranges.map(({ cidr, seenAs }) => [parseCidr(cidr), parseCidr(seenAs)] as const);
  return pods.map(parseCidr).flatMap((range) => {
    const [from, to] = aliases.find(([cidr]) => covers(cidr, range)) ?? [];
    return from && to ? formatCidr({ ...range, value: range.value - from.value + to.value }) : [];
  });
}

/**
 * Each gateway translates only its own node's pods, so the tunnel carries only addresses as the other side sees them,
 * and a connection outlasts a change of the border. The other side reaches pods, and no port of a node.
 * The first rule that binds a connection's source decides, so these come before a network plugin's masquerade.
 */
function rulesFor(plan: TunnelPlan, link: string, { address, pods }: TunnelPlan["gateways"][number]): string {
  const aliases = plan.ranges.filter(({ cidr, seenAs }) => cidr !== seenAs);
  const arriving = aliases.map(
    ({ cidr, seenAs }) => `iifname "${link}" ip daddr @seen dnat ip prefix to ip daddr map { ${seenAs} : ${cidr} }`,
  );
  const leaving = aliases.map(
    ({ cidr, seenAs }) => `oifname "${link}" ip saddr @pods snat ip prefix to ip saddr map { ${cidr} : ${seenAs} }`,
  );
  return `${rangeSet("pods", pods)}
${rangeSet("seen", asSeen(pods, plan))}
  chain to-pod {
    type nat hook prerouting priority -110
    ${arriving.join("\n    ")}
  }
  chain to-source {
    type nat hook postrouting priority 90
    oifname "${link}" iifname "${link}" snat to ip saddr
    ${leaving.join("\n    ")}
    oifname "${link}" ip saddr @pods snat to ip saddr
    oifname "${link}" snat to ${address}
  }
  chain passing {
    type filter hook forward priority -10
    ${clampSegments(link)}
    iifname "${link}" oifname != "${link}" ip daddr != @pods ct state != { established, related } drop
  }
  chain arriving {
    type filter hook input priority -10
    iifname "${link}" ip daddr ${address} udp dport ${probePort} accept
    iifname "${link}" ct state != { established, related } drop
    iifname != "${link}" ip daddr ${address} udp dport ${probePort} drop
  }
  chain leaving {
    type filter hook output priority -10
    oifname "${link}" icmp type redirect drop
  }
`;
}

/** Undefined until the plan has this gateway. */
export function layoutOf(plan: TunnelPlan, { link, table, publicKey }: Place): Layout | undefined {
  const own = plan.gateways.find((one) => one.publicKey === publicKey);
  if (!own) return undefined;
  const peerOf = (other: typeof own, allowed: string[]): Peer => ({
    publicKey: other.publicKey,
    endpoints: [other.endpoint],
    address: other.address,
    allowed: [`${other.address}/32`, ...allowed],
  });
  const others = plan.gateways.filter((one) => one !== own);
  const setup = { address: own.address, rules: rulesFor(plan, link, own) };
  const toFarSide = plan.farRanges.filter((range) => !covers(parseCidr(plan.transit), parseCidr(range)));
  const routes = [plan.transit, ...toFarSide].map((range) => `${range} dev ${link}`);
  if (plan.border !== own.node) {
    const peers = others.filter(({ node }) => node === plan.border).map((border) => peerOf(border, plan.farRanges));
    return { ...setup, routes, peers };
  }
  // A range without an alias has the network plugin's routes, which must go on serving all that is not from the tunnel.
  const onward = [
    ...plan.ranges.map(({ seenAs }) => `${seenAs} dev ${link} table ${table}`),
    ...asSeen(own.pods, plan).map((range) => `throw ${range} table ${table}`),
  ];
  const far = plan.farBorder ? [{ ...plan.farBorder, allowed: plan.farRanges }] : [];
  const peers = [...others.map((other) => peerOf(other, asSeen(other.pods, plan))), ...far];
  return { ...setup, routes: [...routes, ...onward], peers };
}
