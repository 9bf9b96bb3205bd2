import { expect } from "vitest";

/** Matches a number from `low` to `high`, inside `toEqual` and its like. */
export function between(low: number, high: number) {
  return expect.toSatisfy((value: number) => value >= low && value <= high, `between ${low} and ${high}`);
}
