import fc from "fast-check";
import { expect, test } from "vitest";
import { greediest } from "../../../src/pods/supervisor/allocation/memory-guard.ts";
import { podsWanted } from "../../../src/providers/slurm/shared/gang-identity.ts";
import { fitsIn, freeGpus, gangShape, pack, without } from "../../../src/providers/slurm/shared/packing.ts";

const size = (most: number) =>
  fc.record({
    milliCpu: fc.integer({ min: 1, max: most * 1000 }),
    mebibytes: fc.nat(most * 100),
    gpus: fc.nat(most / 2),
  });
const room = (most: number) => fc.tuple(size(most), fc.nat(100)).map(([one, seconds]) => ({ ...one, seconds }));
const cpus = (count: number, gpus = 0) => ({ milliCpu: count * 1000, mebibytes: 100, gpus });

test("packing overfills nothing, starts nothing that has no time, and leaves out only what fits nowhere", () => {
  const inputs = [fc.array(room(4)), fc.array(room(8), { maxLength: 4 }), room(8), fc.nat(3)] as const;
  fc.assert(
    fc.property(...inputs, (pods, given, fresh, most) => {
      const before = structuredClone([pods, given, fresh]);
      const places = pack(pods, given, { fresh, most });
      expect([pods, given, fresh]).toEqual(before);
      const rooms = [...given, ...Array.from({ length: most }, () => fresh)];
      const left = rooms.map((one, index) =>
        without(
          one,
          pods.filter((_, at) => places[at] === index),
        ),
      );
      for (const one of left) expect(Math.min(one.milliCpu, one.mebibytes, one.gpus)).toBeGreaterThanOrEqual(0);
      for (const [at, pod] of pods.entries()) {
        if (places[at] !== undefined) expect(pod.seconds).toBeLessThanOrEqual(rooms[places[at]].seconds);
        else expect(left.filter((one) => fitsIn(pod, one) && pod.seconds <= one.seconds)).toEqual([]);
      }
      // No pod's place depends on those behind it.
      expect(pack(pods.slice(0, -1), given, { fresh, most })).toEqual(places.slice(0, -1));
    }),
  );
});

test("packing fills the fullest allocation, so that the others fall idle", () => {
  const timed = (count: number) => ({ ...cpus(count), mebibytes: 0, seconds: 0 });
  expect(pack([0.5, 0.5, 0.5, 9].map(timed), [8, 1].map(timed))).toEqual([1, 1, 0, undefined]);
});

test("no GPU is given twice", () => {
  fc.assert(
    fc.property(fc.nat(8), fc.uniqueArray(fc.nat(7)), (count, taken) => {
      const given = freeGpus(count, taken);
      expect(new Set([...given, ...taken]).size).toBe(count + taken.length);
      if (count + taken.length <= 8) expect(Math.max(0, ...given)).toBeLessThan(8);
    }),
  );
});

test("a gang's slots hold all its members, and outgrow the largest only where a host has room", () => {
  fc.assert(
    fc.property(fc.array(size(4), { minLength: 1 }), size(8), (members, host) => {
      const { slot, count, slots } = gangShape(members, host);
      expect([slot.milliCpu % 1000, Math.max(...slots) + 1]).toEqual([0, count]);
      for (let index = 0; index < count; index++) {
        const left = without(
          slot,
          members.filter((_, at) => slots[at] === index),
        );
        expect(Math.min(...Object.values(left))).toBeGreaterThanOrEqual(0);
      }
      const least = gangShape(members, cpus(0));
      if (!fitsIn(slot, host)) expect(slot).toEqual(least.slot);
      expect(slot.gpus * count).toBeLessThanOrEqual(least.slot.gpus * least.count);
    }),
  );
});

test.for([
  ["equal members each get a slot", [cpus(3), cpus(3)], [3, 2]],
  ["a launcher joins a worker, and is billed no GPUs", [cpus(1), cpus(8, 4), cpus(8, 4)], [9, 2]],
  ["fractions share a CPU", Array(8).fill(cpus(0.25)), [1, 2]],
] as const)("%s", ([, members, [slotCpus, count]]) => {
  const shape = gangShape(members, { milliCpu: 64_000, mebibytes: 10_000, gpus: 4 });
  expect([shape.slot.milliCpu / 1000, shape.count]).toEqual([slotCpus, count]);
});

test.for([
  [{ parallelism: 4, completions: 10 }, {}, 4],
  [{ parallelism: 4, completions: 10 }, { succeeded: 4, failedIndexes: "0,2-4" }, 2],
  [{ parallelism: 4 }, { succeeded: 1 }, 0],
  [{ parallelism: 4, suspend: true }, {}, 0],
  [{ parallelism: 4 }, { conditions: [{ type: "FailureTarget", status: "True" }] }, 0],
] as const)("a Job with %j and %j wants %d pods", ([spec, status, count]) => {
  expect(podsWanted({ spec, status } as never)).toBe(count);
});

test("a pool evicts only when it is full, and then the pod that is furthest beyond its request", () => {
  const pods = [
    { used: 500, requested: 600 },
    { used: 300, requested: 100 },
    { used: 150, requested: 100 },
  ];
  expect([greediest(pods, 950), greediest(pods, 949)]).toEqual([undefined, pods[1]]);
});
