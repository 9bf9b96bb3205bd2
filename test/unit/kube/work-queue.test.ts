import { getEventListeners } from "node:events";
import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { sleep } from "../../../src/async/time.ts";
import { WorkQueue, type WorkQueueOptions } from "../../../src/kube/runtime/work-queue.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const backoff = { initialMs: 100, maxMs: 400 };

function start<K>(work: WorkQueueOptions<K>["work"], options: Partial<WorkQueueOptions<K>> = {}) {
  const stop = new AbortController();
  const queue = new WorkQueue<K>({ concurrency: 2, backoff, work, ...options });
  return { queue, stop, done: queue.run(stop.signal) };
}

test("in any history: no key overlaps itself, the bound holds, and a success follows each key's last add", async () => {
  const step = fc.record({ key: fc.nat(4), delay: fc.option(fc.nat(50)), thenMs: fc.nat(20) });
  const run = fc.record({ ms: fc.nat(30), fails: fc.boolean() });
  const concurrency = fc.constantFrom(1, 3, Infinity);
  await fc.assert(
    fc.asyncProperty(fc.array(step, { size: "medium" }), fc.array(run), concurrency, async (steps, runs, limit) => {
      const running: number[] = [];
      const owed = new Set<number>();
      let broken = false;
      let successes = 0;
      const work = async (key: number) => {
        broken ||= running.includes(key) || running.length >= limit;
        running.push(key);
        owed.delete(key);
        const { ms, fails } = runs.pop() ?? { ms: 1, fails: false };
        await sleep(ms);
        running.splice(running.indexOf(key), 1);
        successes += Number(!fails);
        if (!fails) return;
        owed.add(key);
        throw new Error("failed");
      };
      const { queue } = start(work, { concurrency: limit });
      for (const { key, delay, thenMs } of steps) {
        owed.add(key);
        if (delay === null) queue.add(key);
        else queue.addAfter(key, delay);
        await vi.advanceTimersByTimeAsync(thenMs);
      }
      await vi.runAllTimersAsync();
      expect({ broken, owed: [...owed] }).toEqual({ broken: false, owed: [] });
      expect(successes).toBeLessThanOrEqual(steps.length);
    }),
    { numRuns: 60 },
  );
});

test("keys wait for run, in order, and duplicates collapse", async () => {
  const ran: number[] = [];
  const queue = new WorkQueue<number>({ concurrency: 8, backoff, work: async (key) => void ran.push(key) });
  const keys = Array.from({ length: 30_000 }, (_, key) => key);
  for (const key of [...keys, ...keys]) queue.add(key);
  await vi.runAllTimersAsync();
  expect(ran).toEqual([]);
  void queue.run(new AbortController().signal);
  await vi.runAllTimersAsync();
  expect(ran).toEqual(keys);
});

test("the earliest delay wins, an add skips it, and forget drops it", async () => {
  const began = Date.now();
  const ran: string[] = [];
  const { queue } = start<string>(async (key) => void ran.push(`${key} ${Date.now() - began}`));
  for (const ms of [300, 100, 200]) queue.addAfter("earliest", ms);
  queue.addAfter("skipped", 50);
  queue.add("skipped");
  queue.addAfter("forgotten", 50);
  queue.forget("forgotten");
  await vi.runAllTimersAsync();
  expect(ran).toEqual(["skipped 0", "earliest 100"]);
});

test("failures back off and are counted until a success or forget", async () => {
  const outcomes = ["fail", "fail", "again", "fail", "forget", "done"];
  const counts: number[] = [];
  const times: number[] = [];
  const work = async (key: string) => {
    times.push(Date.now());
    const outcome = outcomes.shift();
    if (outcome === "forget") queue.forget(key);
    if (outcome === "fail" || outcome === "forget") throw new Error("failed");
    return outcome === "again" ? { againInMs: 5000 } : undefined;
  };
  const { queue } = start(work, { onError: (_key, _error, failures) => counts.push(failures) });
  queue.add("key");
  await vi.runAllTimersAsync();
  expect(counts).toEqual([1, 2, 1, 1]);
  expect(times[2]! - times[1]!).toBeGreaterThanOrEqual(100);
  expect(times[3]! - times[2]!).toBe(5000);
});

test("an abort reaches the work, waits for it, starts no more and leaves no timer", async () => {
  let settled = 0;
  const work = async (_: number, signal: AbortSignal) => {
    await sleep(1e6, signal);
    await sleep(10);
    settled++;
    throw new Error("aborted");
  };
  const { queue, stop, done } = start(work, { concurrency: 50 });
  for (let key = 0; key < 60; key++) queue.add(key);
  queue.addAfter(99, 1e6);
  await vi.advanceTimersByTimeAsync(1);
  expect(getEventListeners(stop.signal, "abort")).toHaveLength(1);
  stop.abort();
  const settledAtEnd = done.then(() => settled);
  await vi.advanceTimersByTimeAsync(10);
  expect(await settledAtEnd).toBe(50);
  expect(vi.getTimerCount()).toBe(0);
});
