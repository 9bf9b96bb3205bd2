import { shortHash } from "../../src/data/hash.ts";

export const seed = process.env.SEED ?? "1";
export const minutes = Number(process.env.MINUTES ?? 0);

export function randomFor(stream: string) {
  let count = 0;
  return () => Number.parseInt(shortHash(`${seed} ${stream} ${count++}`), 16) / 2 ** 32;
}
