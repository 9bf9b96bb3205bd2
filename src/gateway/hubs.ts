/** Which hubs a gateway serves. Whoever runs a farlet chooses its ranges, so none is routed unchecked. */

import { covers, parseNetwork } from "../data/ip.ts";
import { entryLabel, podCIDRsOf } from "../kube/api/nodes.ts";
import type { Node } from "../kube/api/types.ts";
import { addressesOf, isIPv4Range, poolRanges, rangesOf, whyTaken, type Taken } from "../pods/client/network/ranges.ts";
import { hubContactOf, type HubContact } from "../pods/protocol/gateway.ts";

export interface Hub extends HubContact {
  entry: string;
  ranges: string[];
  /** Why it is not served. */
  refusal?: string;
}

export interface Limits {
  /** Those that the cluster's owner allows beside the usual ones. */
  hubRanges: readonly string[];
  /** Of Services and real pods. */
  taken: readonly Taken[];
  /** What the gateway's node has routes to. */
  routed: readonly Taken[];
}

function isWithin(range: string, outer: readonly string[]): boolean {
  return outer.some((one) => covers(parseNetwork(one), parseNetwork(range)));
}

/** Of two hubs whose ranges overlap, the one with the older node is served. */
export function hubsOf(nodes: readonly Node[], { hubRanges, routed, ...limits }: Limits): Hub[] {
  const age = ({ metadata }: Node): string => `${metadata?.creationTimestamp} ${metadata?.name}`;
  const entryOf = ({ metadata }: Node): string => metadata?.labels?.[entryLabel] ?? "";
  const podsOf = (node: Node): string[] => podCIDRsOf(node).filter(isIPv4Range);
  const taken = [...limits.taken, ...nodes.flatMap(addressesOf)];
  const hubs = new Map<string, Hub>();
  for (const node of [...nodes].sort((a, b) => (age(a) < age(b) ? -1 : 1))) {
    const contact = hubContactOf(node);
    if (!contact || hubs.has(contact.publicKey)) continue;
    const [entry, ranges] = [entryOf(node), rangesOf(node)];
    const isOwn = (other: Node): boolean => other === node || (entry !== "" && entryOf(other) === entry);
    const assigned = [...hubRanges, ...nodes.filter(isOwn).flatMap(podsOf)];
    const ofOthers = nodes
      .filter((other) => !isOwn(other))
      .flatMap((other) =>
        podsOf(other).map((range) => ({ range, by: `the pods of the node ${other.metadata?.name}` })),
      );
    const whyRefused = (range: string): string | undefined => {
      if (!isIPv4Range(range)) return `${JSON.stringify(range.slice(0, 50))} is no range of IPv4`;
      const clash = whyTaken(range, [...taken, ...ofOthers]);
      // A network plugin may have a route of its own to a range that the cluster has assigned.
      if (clash ?? isWithin(range, assigned)) return clash;
      return isWithin(range, poolRanges) ? whyTaken(range, routed) : `${range} is not among its --hub-ranges`;
    };
    const why = ranges.map(whyRefused).find(Boolean);
    hubs.set(contact.publicKey, { ...contact, entry, ranges, ...(why && { refusal: `its gateway refuses: ${why}` }) });
    if (!why) taken.push(...ranges.map((range) => ({ range, by: `the pods of the entry ${entry}` })));
  }
  return [...hubs.values()];
}
