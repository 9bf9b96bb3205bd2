import { expect, test } from "vitest";
import { ReviewCache } from "../../../src/kubelet/server/access/review-cache.ts";

function cacheOfTwo(now = () => 0) {
  return new ReviewCache<boolean>({ size: 2, pending: 2, lifetimeMs: (allowed) => (allowed ? 100 : 10), now });
}
const yes = async () => true;
const no = async () => false;

test("keeps each answer for its own time", async () => {
  let now = 0;
  const cache = cacheOfTwo(() => now);
  await cache.get("allowed", yes);
  await cache.get("denied", no);
  now = 9;
  expect(await cache.get("denied", yes)).toBe(false);
  now = 99;
  expect([await cache.get("allowed", no), await cache.get("denied", yes)]).toEqual([true, true]);
  now = 100;
  expect(await cache.get("allowed", no)).toBe(false);
});

test("drops the answer that was used least recently", async () => {
  const cache = cacheOfTwo();
  for (const key of ["a", "b", "a", "c"]) await cache.get(key, yes);
  expect([await cache.get("a", no), await cache.get("b", no)]).toEqual([true, false]);
});

test("does not fall back on an old answer, nor keep a failure", async () => {
  let now = 0;
  const cache = cacheOfTwo(() => now);
  await cache.get("a", yes);
  now = 100;
  await expect(cache.get("a", () => Promise.reject(new Error("down")))).rejects.toThrow("down");
  expect(await cache.get("a", no)).toBe(false);
});

test("shares a review, and limits those under way", async () => {
  const cache = cacheOfTwo();
  const answers = await Promise.allSettled([
    cache.get("a", yes),
    cache.get("b", yes),
    cache.get("a", no),
    cache.get("c", yes),
  ]);
  expect(answers).toMatchObject([{ value: true }, { value: true }, { value: true }, { reason: { code: 429 } }]);
});
