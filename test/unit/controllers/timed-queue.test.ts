import fc from "fast-check";
import { expect, test } from "vitest";
import { RateLimitedTimedQueue } from "../../../src/index.ts";

const key = fc.constantFrom("a", "b", "c", "d");
const time = fc.nat(8).map((eighths) => eighths * 125);
const steps = fc.array(
  fc.oneof(
    fc.record({ add: key, delayMs: time }),
    fc.record({ remove: key }),
    fc.record({ wait: time }),
    fc.record({ retry: fc.dictionary(key, time) }),
    { weight: 1, arbitrary: fc.record({ rate: fc.constantFrom(0, 1, 4) }) },
    { weight: 1, arbitrary: fc.record({ clear: fc.nat(5) }) },
  ),
  { size: "medium" },
);

test("it serves what a list with a bucket of tokens would", async () => {
  await fc.assert(
    fc.asyncProperty(steps, fc.integer({ min: 1, max: 3 }), async (script, burst) => {
      let [now, rate, tokens] = [0, 1, burst];
      let list: { key: string; addedAt: number; dueAt: number }[] = [];
      const queue = new RateLimitedTimedQueue({ rate, burst, now: () => now });
      for (const step of script) {
        if ("add" in step) {
          const isNew = !list.some((item) => item.key === step.add);
          if (isNew) list.push({ key: step.add, addedAt: now, dueAt: now + step.delayMs });
          expect(queue.add(step.add, step.delayMs)).toBe(isNew);
        } else if ("remove" in step) {
          expect(queue.remove(step.remove)).toBe(list.some((item) => item.key === step.remove));
          list = list.filter((item) => item.key !== step.remove);
        } else if ("wait" in step) {
          [now, tokens] = [now + step.wait, Math.min(burst, tokens + (step.wait / 1000) * rate)];
        } else if ("rate" in step) queue.setRate((rate = step.rate));
        else if ("clear" in step) {
          if (step.clear === 0) [list] = [[], queue.clear()];
        } else {
          const due = list
            .toSorted((a, b) => a.dueAt - b.dueAt)
            .filter(({ dueAt }) => dueAt <= now)
            .slice(0, rate > 0 ? Math.floor(tokens) : 0);
          const served: [string, number][] = [];
          await queue.try(
            (name, addedAt) => (
              served.push([name, addedAt]),
              name in step.retry ? { retryInMs: step.retry[name] } : undefined
            ),
          );
          expect(served).toEqual(due.map((item) => [item.key, item.addedAt]));
          tokens -= due.length;
          const again = due
            .filter((item) => item.key in step.retry)
            .map((item) => ({ ...item, dueAt: now + step.retry[item.key] }));
          list = [...list.filter((item) => !due.includes(item)), ...again];
        }
        expect(queue.size).toBe(list.length);
      }
    }),
  );
});

test("a key that is removed while it is tried stays away, and one that throws stays", async () => {
  const queue = new RateLimitedTimedQueue({ rate: Infinity });
  for (const name of ["removed", "throws"]) queue.add(name);
  const trying = queue.try((name) =>
    name === "throws" ? Promise.reject(new Error("no")) : Promise.resolve({ retryInMs: 0 }),
  );
  expect([queue.add("removed"), queue.remove("removed")]).toEqual([false, true]);
  await expect(trying).rejects.toThrow("no");
  expect([queue.has("removed"), queue.has("throws")]).toEqual([false, true]);
});
