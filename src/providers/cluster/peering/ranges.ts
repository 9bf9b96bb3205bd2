/** Where each side sees the other's pods, and the gateways' own addresses. */

import { neverForPods } from "../../../exports/pods.ts";
import {
  type Cidr,
  covers,
  formatCidr,
  overlap,
  parseCidr,
  parseNetwork,
  sizeOf,
  widened,
} from "../../../exports/sdk.ts";

/** Apart from those that `local` and `slurm` choose from. The first is that of carriers' NAT, which few networks use. */
export const aliasRanges = ["100.112.0.0/12", "10.64.0.0/11", "172.20.0.0/14", "10.128.0.0/10"];
const blockPrefix = 16;
const transitPrefix = 19;
/** As many as a TunnelEndpoint holds. */
const mostBlocks = 32;

export interface Alias {
  cidr: string;
  /** The same as `cidr` where the other side has that free. */
  seenAs: string;
}

export interface SideRanges {
  /** Of its pods. */
  blocks: readonly string[];
  /** The ranges that may be seen as they are. */
  approved: readonly string[];
  /** What the other side's pods must not be seen in. */
  taken: readonly string[];
  /** As chosen before. */
  aliases: readonly Alias[];
}

export interface ChosenRanges {
  home: Alias[];
  remote: Alias[];
  transit: string;
}

/** Nodes come and go within the blocks of /16 around their ranges. */
export function blocksOf(ranges: readonly string[]): string[] {
  return widest(ranges.map((range) => formatCidr(widened(parseCidr(range), blockPrefix))));
}

/** Without those that lie within another. */
export function widest(ranges: readonly string[]): string[] {
  const all = [...new Set(ranges)].sort().map(parseCidr);
  return all.filter((one) => !all.some((other) => other !== one && covers(other, one))).map(formatCidr);
}

const isFree = (range: Cidr, taken: readonly Cidr[]): boolean => !taken.some((one) => overlap(one, range));

/** At random, so that two peerings that have chosen the same do not meet again. */
function freeRange(pool: Cidr, prefix: number, taken: readonly Cidr[], random: () => number): Cidr {
  // Gateways tell of their routes in whole blocks, so a smaller range has a block to itself.
  const block = { ...pool, prefix: Math.min(prefix, blockPrefix) };
  const free = Array.from({ length: Number(sizeOf(pool) / sizeOf(block)) }, (_, index) => ({
    ...block,
    value: pool.value + BigInt(index) * sizeOf(block),
  })).filter((one) => isFree(one, taken));
  const chosen = free[Math.floor(random() * free.length)];
  if (chosen) return { ...chosen, prefix };
  throw new Error(`no /${block.prefix} is free in ${formatCidr(pool)}: give "farlet peer" another --alias-range`);
}

/**
 * What was chosen before stays while it is free. All that is not approved comes from `aliasRange`, so the remote's word
 * on its nodes takes no other route of home's. Throws if there is no room.
 */
export function chooseRanges(
  { home, remote, aliasRange }: Record<"home" | "remote", SideRanges> & { aliasRange: string },
  formerTransit: string | undefined,
  random: () => number = Math.random,
): ChosenRanges {
  const takenOn = ({ taken, blocks }: SideRanges): Cidr[] => [...neverForPods, ...taken, ...blocks].map(parseNetwork);
  // A border routes both sides' aliases, so each must be free on both.
  const taken = [...takenOn(home), ...takenOn(remote)];
  const pool = parseCidr(aliasRange);
  const given: Cidr[] = [];
  const claim = (range: Cidr, within: readonly Cidr[]): string | undefined => {
    if (!isFree(range, within) || !isFree(range, given)) return undefined;
    given.push(range);
    return formatCidr(range);
  };
  const claimAgain = (range: Cidr | undefined): string | undefined =>
    range && covers(pool, range) ? claim(range, taken) : undefined;
  const fresh = (prefix: number): string => claim(freeRange(pool, prefix, [...taken, ...given], random), []) as string;

  const kept = (side: SideRanges, other: SideRanges): { cidr: string; seenAs: string | undefined }[] => {
    if (side.blocks.length > mostBlocks) throw new Error(`the pods of one side have more than ${mostBlocks} ranges`);
    const takenThere = takenOn(other);
    return side.blocks.map((cidr) => {
      const [range, before] = [parseCidr(cidr), side.aliases.find((one) => one.cidr === cidr)?.seenAs];
      const alias = before === undefined || before === cidr ? undefined : parseCidr(before);
      const isApproved = side.approved.some((one) => covers(parseCidr(one), range));
      const asItIs = (): string | undefined => (isApproved ? claim(range, takenThere) : undefined);
      return { cidr, seenAs: (alias?.prefix === range.prefix ? claimAgain(alias) : undefined) ?? asItIs() };
    });
  };
  const transit = claimAgain(formerTransit === undefined ? undefined : parseCidr(formerTransit));
  const [ofHome = [], ofRemote = []] = [kept(home, remote), kept(remote, home)].map((aliases) =>
    aliases.map(({ cidr, seenAs }) => ({ cidr, seenAs: seenAs ?? fresh(parseCidr(cidr).prefix) })),
  );
  return { home: ofHome, remote: ofRemote, transit: transit ?? fresh(transitPrefix) };
}

/** Home's gateways have their addresses in the first, and the remote's in the second. */
export function halvesOf(transit: string): [Cidr, Cidr] {
  const whole = parseCidr(transit);
  const first = { ...whole, prefix: whole.prefix + 1 };
  return [first, { ...first, value: first.value + sizeOf(first) }];
}
