/** Protobuf's wire format, as far as Kubernetes uses it: integers, and bytes with their length. */

import { BadAnswerError } from "../transport/bad-answer.ts";

/** A value that protobuf cannot carry, or a field that the table of messages lacks. JSON can, so it takes over. */
export class UnknownFieldError extends BadAnswerError {}

export const wireTypes = { integer: 0, bytes: 2 };

export class Reader {
  readonly bytes: Buffer;
  readonly skipsUnknown: boolean;
  at = 0;

  constructor(bytes: Buffer, skipsUnknown = false) {
    this.bytes = bytes;
    this.skipsUnknown = skipsUnknown;
  }

  integer(): number {
    const start = this.at;
    const first = this.bytes[start] ?? 0x80;
    if (first < 0x80) return (this.at++, first);
    let value = 0;
    for (let scale = 1, byte = 0x80; byte >= 0x80; scale *= 0x80) {
      if (this.at >= this.bytes.length || this.at - start === 10) throw new RangeError("an integer does not end");
      byte = this.bytes[this.at++] as number;
      value += (byte & 0x7f) * scale;
    }
    if (Number.isSafeInteger(value)) return value;
    const exact = this.bytes.subarray(start, this.at).reduceRight((sum, byte) => (sum << 7n) | BigInt(byte & 0x7f), 0n);
    return Number(BigInt.asIntN(64, exact));
  }

  /** Reads a length, and gives where the bytes of that length end. */
  end(): number {
    const length = this.integer();
    if (length < 0 || this.at + length > this.bytes.length) throw new RangeError("a field is cut short");
    return this.at + length;
  }

  skip(tag: number): void {
    if (tag % 8 === wireTypes.integer) this.integer();
    else if (tag % 8 === wireTypes.bytes) this.at = this.end();
    else throw new UnknownFieldError(`wire type ${tag % 8}`);
  }

  text(end: number): string {
    return this.at === end ? "" : this.bytes.toString("utf8", this.at, (this.at = end));
  }
}

/** One field of bytes, which is empty if the message has none. */
export function fieldOf(message: Buffer, number: number): Buffer {
  for (const reader = new Reader(message); reader.at < message.length;) {
    const tag = reader.integer();
    if (tag !== number * 8 + wireTypes.bytes) reader.skip(tag);
    else {
      const end = reader.end();
      return message.subarray(reader.at, end);
    }
  }
  return Buffer.alloc(0);
}

/** Writes from the end to the beginning, so that each length is known when it is due. */
export class Writer {
  #bytes = Buffer.allocUnsafe(4096);
  #at = this.#bytes.length;

  get length(): number {
    return this.#bytes.length - this.#at;
  }

  get written(): Buffer {
    return this.#bytes.subarray(this.#at);
  }

  integer(value: number): void {
    // A negative one takes all 64 bits.
    if (value < 0) return this.#groups(BigInt.asUintN(64, BigInt(value)));
    if (value >= 0x80) this.integer(Math.floor(value / 0x80));
    this.#byte((value % 0x80) + (value >= 0x80 ? 0x80 : 0));
  }

  text(value: string): void {
    const at = this.#reserve(Buffer.byteLength(value));
    this.#bytes.write(value, at);
  }

  bytes(value: Uint8Array): void {
    const at = this.#reserve(value.length);
    this.#bytes.set(value, at);
  }

  /** Makes a field of all that was written since the writer had this length. */
  close(number: number, since: number): void {
    this.integer(this.length - since);
    this.integer(number * 8 + wireTypes.bytes);
  }

  #groups(value: bigint): void {
    if (value >= 0x80n) this.#groups(value / 0x80n);
    this.#byte(Number(value % 0x80n) + (value >= 0x80n ? 0x80 : 0));
  }

  #byte(value: number): void {
    const at = this.#reserve(1);
    this.#bytes[at] = value;
  }

  #reserve(length: number): number {
    if (length > this.#at) {
      const added = length + this.#bytes.length;
      this.#bytes = Buffer.concat([Buffer.allocUnsafe(added), this.#bytes]);
      this.#at += added;
    }
    return (this.#at -= length);
  }
}
