import {
  type Address,
  type Cidr,
  contains,
  covers,
  formatAddress,
  formatCidr,
  overlap,
  parseAddress,
  parseCidr,
  sizeOf,
} from "../../exports/sdk.ts";

/** The pods of `cidr` are reached, from the other cluster, under `seenAs`. */
export interface RangeAlias {
  cidr: string;
  /** Absent, or `None`, where they are reached at their own addresses. */
  seenAs?: string;
}

/** Gives an address as the other side sees it, or undefined if it cannot reach it. */
export type Remap = (address: string) => string | undefined;

/** A range of pods, and where the other side sees it. */
interface Mapping {
  from: Cidr;
  to: Cidr;
}

/** The narrowest first. */
function mappingsOf(aliases: readonly RangeAlias[] = []): Mapping[] {
  const mappings = aliases.map(({ cidr, seenAs = "None" }) => {
    const from = parseCidr(cidr);
    const alias = seenAs === "None" ? from : parseCidr(seenAs);
    if (alias.bits !== from.bits) throw new Error(`${cidr} and ${seenAs} are of different families`);
    if (alias.prefix > from.prefix)
      throw new Error(`seenAs ${seenAs} is smaller than its cidr ${cidr}, so two pods could get one address`);
    return { from, to: { ...from, value: alias.value + (from.value % sizeOf(alias)) } };
  });
  return mappings.toSorted((a, b) => b.from.prefix - a.from.prefix);
}

const shiftOf = ({ from, to }: Mapping): bigint => to.value - from.value;

function moved<T extends Address>(address: T, mapping: Mapping | undefined): T {
  return mapping ? { ...address, value: address.value + shiftOf(mapping) } : address;
}

/**
 * An address gets the alias's network bits, and keeps its other bits. The narrowest range that holds it counts, and one
 * that none holds passes unchanged, unless that is another pod's alias. Throws if a range is malformed.
 */
export function remapBy(aliases?: readonly RangeAlias[]): Remap {
  const mappings = mappingsOf(aliases);
  return (text) => {
    const address = parseAddress(text);
    if (!address) return text;
    const mapping = mappings.find(({ from }) => contains(from, address));
    if (mapping) return shiftOf(mapping) === 0n ? text : formatAddress(moved(address, mapping));
    return mappings.some(({ to }) => contains(to, address)) ? undefined : text;
  };
}

/** The aliases' own ranges and `ranges`, as the other side sees them. Throws if two pods could be seen at one address. */
export function rangesAsSeen(ranges: readonly Cidr[], aliases?: readonly RangeAlias[]): Cidr[] {
  const mappings = mappingsOf(aliases);
  const holding = (range: Cidr): Mapping | undefined => mappings.find(({ from }) => covers(from, range));
  const all = [...mappings, ...ranges.map((from) => ({ from, to: moved(from, holding(from)) }))];
  for (const one of mappings) {
    const other = all.find((each) => shiftOf(each) !== shiftOf(one) && overlap(each.to, one.to));
    if (other)
      throw new Error(
        `${formatCidr(one.from)} and ${formatCidr(other.from)} are both seen within ${formatCidr(one.to.prefix < other.to.prefix ? one.to : other.to)}`,
      );
  }
  return all.map(({ to }) => to);
}

/** The addresses of `cidr` that are in no range of `except`. */
export interface Block {
  cidr: Cidr;
  except: Cidr[];
}

/** As the API server takes it: each exception is strictly within the block, and an empty block is none. */
function tidied({ cidr, except }: Block): Block[] {
  return except.some((one) => covers(one, cidr)) ? [] : [{ cidr, except: except.filter((one) => covers(cidr, one)) }];
}

/** The addresses in the remote cluster that mean what this block does at home. Its exceptions also hold as they are. */
export function remoteIpBlocks(
  block: Block,
  aliases: { homePods?: readonly RangeAlias[]; remotePods?: readonly RangeAlias[] },
): Block[] {
  const back = mappingsOf(aliases.remotePods).map(({ from, to }) => ({ from: to, to: from }));
  const mappings = [...mappingsOf(aliases.homePods), ...back];
  const parts = mappings.flatMap((mapping) => {
    if (!overlap(mapping.from, block.cidr)) return [];
    const narrower = mappings.filter(({ to }) => to.prefix > mapping.to.prefix).map(({ to }) => to);
    const cidr = covers(mapping.from, block.cidr) ? block.cidr : mapping.from;
    return tidied({ cidr, except: block.except }).flatMap(({ except }) =>
      tidied({
        cidr: moved(cidr, mapping),
        except: [...except.map((one) => moved(one, mapping)), ...narrower, ...block.except],
      }),
    );
  });
  return [...tidied({ ...block, except: [...block.except, ...mappings.map(({ to }) => to)] }), ...parts];
}
