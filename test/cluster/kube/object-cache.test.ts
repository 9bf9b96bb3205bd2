import { expect, onTestFinished, test } from "vitest";
import { secrets } from "../../../src/kube/api/resources.ts";
import { ObjectCache } from "../../../src/kube/runtime/object-cache.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";
import { admin, newNamespace } from "./support.ts";

/** A subscriber that reads again whenever it is told, and keeps how many objects it found each time. */
async function follow(pauseMsPerObject: number, name?: string) {
  const cache = new ObjectCache(admin, silentLogger, { pauseMsPerObject });
  onTestFinished(() => cache.close());
  const namespace = await newNamespace();
  const found: number[] = [];
  const subscriber = { sourceChanged: () => void count().then((length) => found.push(length)) };
  const count = async () => (await cache.read(subscriber, secrets, { namespace, name })).length;
  await count();
  const add = (one: string) => admin.create(secrets, { metadata: { namespace, name: one } });
  return { namespace, found, count, add };
}

test("tells a list's first change at once and holds back the next, while reads stay current", async () => {
  const { found, count, add } = await follow(3_600_000);
  for (const name of "abcde") await add(name);
  await expect.poll(count).toBe(5);
  expect(found).toHaveLength(1);
});

test("tells what it held back when the pause ends", async () => {
  const { found, add } = await follow(200);
  await Promise.all(["a", "b", "c", "d", "e"].map(add));
  await expect.poll(() => found.at(-1)).toBe(5);
});

test("holds back no change to an object that was read by its name", async () => {
  const { namespace, found, add } = await follow(3_600_000, "a");
  await add("a");
  await expect.poll(() => found).toEqual([1]);
  await admin.delete(secrets, { namespace, name: "a" });
  await expect.poll(() => found).toEqual([1, 0]);
});
