import { sizeOf, type Cidr } from "../../exports/sdk.ts";

/** The first block, and the one after the last. */
type Span = [from: bigint, to: bigint];

/** The blocks of one cluster range. It holds only those in use, and counts how many use each. */
export class BlockSet {
  readonly range: Cidr;
  readonly #prefix: number;
  readonly #blockSize: bigint;
  readonly #count: bigint;
  readonly #single = new Map<bigint, number>();
  /** Ranges of several blocks, such as the Services'. */
  readonly #wide: Span[] = [];
  #next = 0n;

  constructor(range: Cidr, prefix: number) {
    [this.range, this.#prefix] = [range, prefix];
    this.#blockSize = sizeOf({ bits: range.bits, prefix });
    this.#count = sizeOf(range) / this.#blockSize;
  }

  /** The first free block after the last that was given, so that a freed one rests for as long as it can. */
  peek(): Cidr | undefined {
    const index = this.#firstFree(this.#next, this.#count) ?? this.#firstFree(0n, this.#next);
    return index === undefined
      ? undefined
      : { ...this.range, prefix: this.#prefix, value: this.range.value + index * this.#blockSize };
  }

  take(block: Cidr): void {
    this.occupy(block);
    this.#next = (block.value - this.range.value) / this.#blockSize + 1n;
  }

  /** Every block that `cidr` touches. */
  occupy(cidr: Cidr): void {
    const [from, to] = this.#spanOf(cidr);
    if (to - from === 1n) this.#single.set(from, (this.#single.get(from) ?? 0) + 1);
    else if (to > from) this.#wide.push([from, to]);
  }

  release(cidr: Cidr): void {
    const [from, to] = this.#spanOf(cidr);
    const users = to - from === 1n ? (this.#single.get(from) ?? 0) : 0;
    if (users > 1) this.#single.set(from, users - 1);
    else if (users === 1) this.#single.delete(from);
    const index = this.#wide.findIndex((span) => span[0] === from && span[1] === to);
    if (index >= 0) this.#wide.splice(index, 1);
  }

  #spanOf(cidr: Cidr): Span {
    if (cidr.bits !== this.range.bits) return [0n, 0n];
    const within = (offset: bigint): bigint =>
      offset < 0n ? 0n : offset > sizeOf(this.range) ? sizeOf(this.range) : offset;
    const [start, end] = [within(cidr.value - this.range.value), within(cidr.value + sizeOf(cidr) - this.range.value)];
    return start === end ? [0n, 0n] : [start / this.#blockSize, (end + this.#blockSize - 1n) / this.#blockSize];
  }

  #firstFree(start: bigint, end: bigint): bigint | undefined {
    for (let index = start; index < end;) {
      const covering = this.#wide.find(([from, to]) => from <= index && index < to);
      if (!covering && !this.#single.has(index)) return index;
      index = covering?.[1] ?? index + 1n;
    }
    return undefined;
  }
}
