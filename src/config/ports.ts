import { quote } from "./key-path.ts";

/** Reads one port, or a range such as `10250-11249` that includes both its ends. */
export function parsePorts(value: string | number): { first: number; last: number } {
  const text = String(value);
  const match = /^\s*(\d+)\s*(?:[-\u2013]\s*(\d+)\s*)?$/.exec(text);
  if (!match) throw new Error(`must be a port or a range such as 10250-11249, not ${quote(text)}`);
  const first = Number(match[1]);
  const last = Number(match[2] ?? first);
  const outside = [first, last].find((port) => port < 1 || port > 65_535);
  if (outside !== undefined) throw new Error(`ports go from 1 to 65535, so there is no port ${outside}`);
  if (first > last) throw new Error(`the range runs backwards; write ${last}-${first}`);
  return { first, last };
}
