import { contains, formatAddress, parseAddress, parseCidr, sizeOf } from "../../kube/ip.ts";

/** The pods of `cidr` are reached, from the other cluster, under `seenAs`. */
export interface RangeAlias {
  cidr: string;
  /** Absent, or `None`, where they are reached at their own addresses. */
  seenAs?: string;
}

/** Gives an address as the other side sees it, or undefined if it cannot reach it. */
export type Remap = (address: string) => string | undefined;

/**
 * An address gets the alias's network bits, and keeps its other bits. The narrowest range that holds it counts, and one
 * that none holds passes unchanged. Throws if a range is malformed.
 */
export function remapBy(aliases: readonly RangeAlias[] = []): Remap {
  const pairs = aliases
    .map(({ cidr, seenAs = "None" }) => {
      const [from, to] = [parseCidr(cidr), seenAs === "None" ? undefined : parseCidr(seenAs)];
      if (to && to.bits !== from.bits) throw new Error(`${cidr} and ${seenAs} are of different families`);
      return { from, to };
    })
    .toSorted((a, b) => b.from.prefix - a.from.prefix);
  return (text) => {
    const address = parseAddress(text);
    const to = address && pairs.find(({ from }) => contains(from, address))?.to;
    return to ? formatAddress({ bits: to.bits, value: to.value + (address.value % sizeOf(to)) }) : text;
  };
}
