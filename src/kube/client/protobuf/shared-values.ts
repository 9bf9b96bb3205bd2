/** Bytes that a field has lately had give the same value again, so the pods of one workload share most of their parts. */

import QuickLRU from "quick-lru";
import { deepFreeze } from "../../../data/readonly.ts";
import type { Reader } from "./wire.ts";

interface Entry {
  bytes: Uint8Array;
  value: unknown;
}

const longestBytes = 8192;

function hashOf(bytes: Uint8Array, start: number, end: number): number {
  let hash = 0;
  for (let at = start; at < end; at++) hash = (Math.imul(hash, 0x01000193) + (bytes[at] as number)) | 0;
  // V8 keeps 31 bits without an allocation.
  return hash >> 1;
}

function isAt({ bytes: known }: Entry, bytes: Uint8Array, start: number, end: number): boolean {
  if (known.length !== end - start) return false;
  for (let at = start; at < end; at++) if (bytes[at] !== known[at - start]) return false;
  return true;
}

/** The recent values of one field. */
export class SharedValues {
  readonly #bytes = new Map<unknown, Uint8Array>();
  readonly #entries = new QuickLRU<number, Entry>({
    maxSize: 256,
    onEviction: (_, { value }) => this.#bytes.delete(value),
  });
  /** Most values that have come once, such as a pod's name, never come again, and are not worth an entry. */
  #sightings: Int32Array | undefined;

  /** The value of the bytes up to `end`. */
  read<Field extends { message: unknown }>(
    reader: Reader,
    field: Field,
    end: number,
    decode: (reader: Reader, field: Field, end: number) => unknown,
  ): unknown {
    const { bytes, at } = reader;
    if ((at === end && !field.message) || end - at > longestBytes) return decode(reader, field, end);
    const hash = hashOf(bytes, at, end);
    const entry = this.#entries.get(hash);
    if (entry && isAt(entry, bytes, at, end)) return ((reader.at = end), entry.value);
    const value = decode(reader, field, end);
    const sightings = (this.#sightings ??= new Int32Array(1021));
    const slot = Math.abs(hash) % sightings.length;
    if (!entry && sightings[slot] === hash) {
      // A provider that wrote to it would write to later pods, of any namespace.
      deepFreeze(value);
      const copy = new Uint8Array(bytes.subarray(at, end));
      this.#entries.set(hash, { bytes: copy, value });
      if (typeof value === "object") this.#bytes.set(value, copy);
    }
    sightings[slot] = hash;
    return value;
  }

  /** What the value was read from, which spares encoding it. */
  bytesOf(value: unknown): Uint8Array | undefined {
    return typeof value === "object" ? this.#bytes.get(value) : undefined;
  }
}
