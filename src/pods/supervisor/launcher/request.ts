import { headerBytes, maxRequestBytes, requestAddress } from "./program.ts";

/** Text is passed as a C string, bytes as they are, and a list as an array of its 64-bit words that ends with NULL. */
export type Argument = number | string | Uint8Array | readonly Argument[];

/** Lays a call out in the launcher's memory. The first argument that is no number begins the data. */
export function encodeRequest(callNumber: number, args: readonly Argument[]): Buffer {
  const data: Uint8Array[] = [];
  let length = 0;
  const place = (value: Argument): number => {
    if (typeof value === "number") return value;
    if (typeof value === "string") {
      if (value.includes("\0")) throw new RangeError("a name or value holds a NUL byte");
      return place(Buffer.from(`${value}\0`));
    }
    if (!(value instanceof Uint8Array)) return place(words([...value.map(place), 0]));
    const address = requestAddress + headerBytes + length;
    const padding = new Uint8Array(-value.length & 7);
    data.push(value, padding);
    length += value.length + padding.length;
    return address;
  };
  const values = Array.from({ length: 5 }, (_, index) => place(args[index] ?? 0));
  if (length === 0) place(new Uint8Array(8));
  if (headerBytes + length > maxRequestBytes) throw new RangeError("the arguments or the environment are too long");
  return Buffer.concat([words([length, callNumber, ...values]), ...data]);
}

function words(values: number[]): Uint8Array {
  return new Uint8Array(BigInt64Array.from(values, BigInt).buffer);
}
