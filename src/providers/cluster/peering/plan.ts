/** From what both sides show to the gateways' plans and the TunnelEndpoint. */

import { type Node, type Pod, podCIDRsOf } from "../../../exports/kube.ts";
import { isIPv4Range, isRealNode, rangesOf, type TunnelPlan } from "../../../exports/pods.ts";
import {
  type Cidr,
  contains,
  formatAddress,
  formatCidr,
  parseAddress,
  parseNetwork,
  sizeOf,
} from "../../../exports/sdk.ts";
import type { TunnelEndpoint } from "../node/kinds.ts";
import { chooseBorder, type Gateway, gatewaysOf, hears, whyNotRunning } from "./gateways.ts";
import { type Alias, blocksOf, chooseRanges, halvesOf, type SideRanges } from "./ranges.ts";
import type { SideRecord } from "./record.ts";

export interface SideFacts {
  record: SideRecord;
  nodes: readonly Node[];
  /** Of its gateways. */
  pods: readonly Pod[];
  /** The last that was written. */
  plan: TunnelPlan | undefined;
}

export interface TunnelFacts {
  home: SideFacts;
  remote: SideFacts;
  aliasRange: string;
  stored: TunnelEndpoint | undefined;
  /** Where home sees the pods of its other peers. */
  ofOtherPeers: readonly string[];
}

export interface Planned {
  home: TunnelPlan;
  remote: TunnelPlan;
  spec: NonNullable<TunnelEndpoint["spec"]>;
  status: NonNullable<TunnelEndpoint["status"]>;
}

interface Side extends SideFacts {
  where: string;
  gateways: Gateway[];
  border: Gateway | undefined;
}

function addressesOf({ nodes }: SideFacts): string[] {
  const addresses = nodes.flatMap(({ status }) => status?.addresses ?? []).map(({ address }) => address);
  return addresses.filter((address) => parseAddress(address)?.bits === 32);
}

function rangesOfSide(side: Side, other: Side, before: Planned["spec"]["homePods"] = []): SideRanges {
  const { record, nodes, gateways } = side;
  const ofNodes = nodes.filter(isRealNode).flatMap(podCIDRsOf).filter(isIPv4Range);
  const taken = [
    ...record.serviceRanges,
    ...nodes.flatMap((node) => [...podCIDRsOf(node), ...rangesOf(node)]).filter(isIPv4Range),
    ...gateways.flatMap(({ report }) => report.routed),
    // The tunnel's own packets go to the other side's nodes.
    ...[side, other].flatMap(addressesOf),
    ...other.gateways.flatMap(({ endpoints }) => endpoints.map(({ address }) => address)),
  ];
  return {
    blocks: record.areGiven ? record.podRanges : blocksOf([...record.podRanges, ...ofNodes]),
    approved: record.podRanges,
    taken: [...new Set(taken)],
    aliases: before.map(({ cidr, seenAs = "None" }) => ({ cidr, seenAs: seenAs === "None" ? cidr : seenAs })),
  };
}

/** A node keeps its address. */
function numbered({ gateways, plan }: Side, half: Cidr): TunnelPlan["gateways"] {
  const before = new Map(plan?.gateways.map(({ node, address }) => [node, address]));
  const used = new Set<string>();
  const claim = (address: string | undefined): string | undefined =>
    address && !used.has(address) && contains(half, parseNetwork(address)) ? (used.add(address), address) : undefined;
  const kept = gateways.map(({ node }) => claim(before.get(node)));
  let next = 1n;
  return gateways.flatMap(({ node, report: { publicKey }, endpoint, pods }, index) => {
    let address = kept[index];
    while (!address && next < sizeOf(half)) address = claim(formatAddress({ ...half, value: half.value + next++ }));
    return address ? { node, publicKey, endpoint, address, pods } : [];
  });
}

function whyNoBorder({ where, border, pods }: Side): string | undefined {
  if (border) return border.trouble && `The gateway on ${border.node} ${where} does not work: ${border.trouble}.`;
  const [pod] = pods;
  if (!pod) return `There is no gateway ${where}.`;
  return `The gateway ${pod.metadata.name} ${where} has not reported: ${whyNotRunning(pod) ?? "it is starting"}.`;
}

function cutOffNodes({ pods, gateways, border, where }: Side): string[] {
  const joined = gateways.filter(
    (one) => one === border || (!one.report.trouble && hears(border, one) && hears(one, border)),
  );
  const nodes = new Set(pods.flatMap(({ spec }) => spec.nodeName ?? []));
  for (const { node } of joined) nodes.delete(node);
  return [...nodes].sort().map((node) => `${node} ${where}`);
}

/** While a new border makes its first calls, a tunnel that was connected still counts as that. */
function statusOf(home: Side, remote: Side, before: Planned["status"]["state"]): Planned["status"] {
  const failing = before === undefined || before === "Connecting" ? "Connecting" : "Error";
  const sides = [home, remote];
  // A border whose node is merely cut off from its API server still carries traffic, as the other one can tell.
  const verdicts = [hears(home.border, remote.border), hears(remote.border, home.border)];
  const isVouchedFor = ({ border }: Side, index: number): boolean =>
    !border?.report.trouble && !sides[1 - index]?.border?.trouble && verdicts[1 - index] === true;
  const broken = sides.map((side, index) => !isVouchedFor(side, index) && whyNoBorder(side)).find(Boolean);
  if (broken) return { state: failing, message: broken };
  const [near, far] = sides.map(({ border, where }) => {
    const endpoints = border?.endpoints.map(({ address, port }) => `${address} port ${port}`);
    return `${border?.node} ${where} (${endpoints?.join(", ")})`;
  });
  if (verdicts.includes(false)) {
    const message = `The gateways on ${near} and ${far} do not hear each other. One of them must reach the other over UDP.`;
    return { state: "Error", message };
  }
  if (verdicts.includes(undefined) && before !== "Connected")
    return { state: failing, message: `The gateways on ${near} and ${far} are calling each other.` };
  const cutOff = sides.flatMap(cutOffNodes);
  const some = cutOff.slice(0, 10).join(", ") + (cutOff.length > 10 ? ` and ${cutOff.length - 10} more` : "");
  return { state: "Connected", ...(some && { message: `The gateways of these nodes are not connected: ${some}.` }) };
}

/** Throws if the ranges leave no room. */
export function planTunnel(facts: TunnelFacts, random?: () => number): Planned {
  const sideOf = (side: SideFacts, where: string): Side => {
    const gateways = gatewaysOf(side.pods, side.nodes, side.record);
    return { ...side, where, gateways, border: gateways.find(({ node }) => node === side.plan?.border) };
  };
  const [home, remote] = [sideOf(facts.home, "at home"), sideOf(facts.remote, "in the remote")];
  [home.border, remote.border] = [
    chooseBorder(home.gateways, home.border, remote.border),
    chooseBorder(remote.gateways, remote.border, home.border),
  ];
  const { homePods, remotePods } = facts.stored?.spec ?? {};
  const [ofHome, ofRemote] = [rangesOfSide(home, remote, homePods), rangesOfSide(remote, home, remotePods)];
  const taken = [...ofHome.taken, ...facts.ofOtherPeers];
  const ranges = chooseRanges(
    { home: { ...ofHome, taken }, remote: ofRemote, aliasRange: facts.aliasRange },
    home.plan?.transit,
    random,
  );

  const [first, second] = halvesOf(ranges.transit);
  const near = { ...home, half: first, aliases: ranges.home, members: numbered(home, first) };
  const far = { ...remote, half: second, aliases: ranges.remote, members: numbered(remote, second) };
  const planFor = (own: typeof near, { border, members, aliases, half }: typeof near): TunnelPlan => {
    const { publicKey = "", address } = members.find(({ node }) => node === border?.node) ?? {};
    return {
      version: 1,
      transit: ranges.transit,
      ranges: own.aliases,
      border: own.border?.node,
      gateways: own.members,
      farRanges: [formatCidr(half), ...aliases.map(({ seenAs }) => seenAs)],
      farBorder: border && address ? { publicKey, endpoints: border.endpoints, address } : undefined,
    };
  };
  const shown = (aliases: Alias[]): Alias[] =>
    aliases.map(({ cidr, seenAs }) => ({ cidr, seenAs: seenAs === cidr ? "None" : seenAs }));
  return {
    home: planFor(near, far),
    remote: planFor(far, near),
    spec: { homePods: shown(ranges.home), remotePods: shown(ranges.remote) },
    status: statusOf(home, remote, facts.stored?.status?.state),
  };
}
