import { type Cidr, covers, formatCidr, parseCidr } from "../../exports/sdk.ts";
import { BlockSet } from "./block-set.ts";

export interface CidrAllocatorOptions {
  /** One range, or one of each family. A node's blocks come in this order. */
  clusterCIDRs: readonly string[];
  /** No block that touches one of these is given. */
  serviceCIDRs?: readonly string[];
  /** Default: 24. */
  nodeMaskSizeIPv4?: number;
  /** Default: 64. */
  nodeMaskSizeIPv6?: number;
}

function blocksOf(
  range: Cidr,
  { nodeMaskSizeIPv4 = 24, nodeMaskSizeIPv6 = 64, serviceCIDRs = [] }: CidrAllocatorOptions,
): BlockSet {
  const [key, mask] =
    range.bits === 32 ? ["nodeMaskSizeIPv4", nodeMaskSizeIPv4] : ["nodeMaskSizeIPv6", nodeMaskSizeIPv6];
  if (!Number.isInteger(mask) || mask < range.prefix || mask > range.bits) {
    throw new RangeError(
      `${key} must be from ${range.prefix} to ${range.bits} for the range ${formatCidr(range)}, not ${mask}`,
    );
  }
  const blocks = new BlockSet(range, mask);
  for (const service of serviceCIDRs) blocks.occupy(parseCidr(service));
  if (!blocks.peek()) throw new RangeError(`the service ranges leave no block of ${formatCidr(range)}`);
  return blocks;
}

/** Gives nodes their blocks of the cluster's ranges. Its memory follows the blocks in use, whatever the size of a range. */
export class CidrAllocator {
  readonly #sets: BlockSet[];
  /** How often each range is held, so that a stray `release` frees nothing. */
  readonly #held = new Map<string, number>();

  /** Throws if no block could ever be given. */
  constructor(options: CidrAllocatorOptions) {
    const ranges = options.clusterCIDRs.map(parseCidr);
    if (ranges.length === 0 || new Set(ranges.map(({ bits }) => bits)).size < ranges.length) {
      throw new RangeError("clusterCIDRs must have one range, or one for IPv4 and one for IPv6");
    }
    this.#sets = ranges.map((range) => blocksOf(range, options));
  }

  /** A block of each range, or undefined and nothing taken if one of them is used up. */
  allocate(): string[] | undefined {
    const blocks = this.#sets.flatMap((set) => set.peek() ?? []);
    if (blocks.length < this.#sets.length) return undefined;
    return blocks.map((block, index) => {
      this.#sets[index]?.take(block);
      return this.#count(block, 1);
    });
  }

  /** Marks every block that the range touches, unless it is wider than the cluster's. Says whether it lies within a cluster range, and throws if it is none. */
  occupy(text: string): boolean {
    const cidr = parseCidr(text);
    this.#count(cidr, 1);
    for (const set of this.#setsFor(cidr)) set.occupy(cidr);
    return this.#sets.some(({ range }) => covers(range, cidr));
  }

  /** Undoes one `occupy`, or one block of an `allocate`. A block is free once nothing holds it. */
  release(text: string): void {
    const cidr = parseCidr(text);
    if (!this.#held.has(formatCidr(cidr))) return;
    this.#count(cidr, -1);
    for (const set of this.#setsFor(cidr)) set.release(cidr);
  }

  /** A range that is wider than the cluster's is a mistake, which must not use up every block. */
  #setsFor({ prefix }: Cidr): BlockSet[] {
    return this.#sets.filter(({ range }) => range.prefix <= prefix);
  }

  #count(cidr: Cidr, change: number): string {
    const text = formatCidr(cidr);
    const count = (this.#held.get(text) ?? 0) + change;
    if (count > 0) this.#held.set(text, count);
    else this.#held.delete(text);
    return text;
  }
}
