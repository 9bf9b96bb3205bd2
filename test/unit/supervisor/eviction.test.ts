import { linkSync, mkdirSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { storageLimits } from "../../../src/pods/client/eviction/limits.ts";
import {
  nextReadings,
  pressuresOf,
  pressureRejection,
  type Reading,
} from "../../../src/pods/client/eviction/pressure.ts";
import { chooseVictim, type Holder } from "../../../src/pods/client/eviction/relief.ts";
import { parseThreshold } from "../../../src/pods/client/eviction/thresholds.ts";
import { diskUsage } from "../../../src/pods/supervisor/stats/disk-usage.ts";
import { useFolders } from "../volumes/fixtures.ts";

const newFolder = useFolders();
const [Mi, Gi, Ti] = [2 ** 20, 2 ** 30, 2 ** 40];
const options = { evictionHard: {}, evictionPressureTransitionPeriod: 300_000 };
const disk = (available: number, capacity = Ti) => ({ "nodefs.available": { available, capacity } });

describe("pressure", () => {
  test.for([
    [8 * Ti, 100 * Ti, []],
    [20 * Gi, 400 * Gi, []],
    [900 * Mi, 400 * Gi, ["DiskPressure"]],
    [20 * Mi, 96 * Mi, []],
    [9 * Mi, 96 * Mi, ["DiskPressure"]],
  ] as const)("with %d of %d bytes left is %j", ([available, capacity, expected]) => {
    expect(pressuresOf(nextReadings({}, disk(available, capacity), options, 0), options, 0)).toEqual(expected);
  });

  test("lasts from a shortage until a transition period after the last one", () => {
    const steps = fc.array(fc.tuple(fc.boolean(), fc.integer({ min: 1, max: 200_000 })));
    const property = fc.property(steps, (all) => {
      let [readings, now, lastShort] = [{}, 0, -Infinity];
      for (const [short, ms] of all) {
        now += ms;
        if (short) lastShort = now;
        readings = nextReadings(readings, disk(short ? 0 : 2 * Gi), options, now);
        expect(pressuresOf(readings, options, now).length > 0).toBe(now - lastShort < 300_000);
      }
    });
    fc.assert(property);
  });

  test("is not ended by a look that fails", () => {
    const readings = nextReadings(nextReadings({}, disk(0), options, 0), {}, options, 1e9);
    expect(pressuresOf(readings, options, 1e9)).toEqual(["DiskPressure"]);
  });

  test("keeps out the pods that a kubelet would reject", () => {
    const welcome = (pressures: Parameters<typeof pressureRejection>[0], qosClass: string, spec = {}) =>
      !pressureRejection(pressures, { spec: { containers: [], ...spec }, status: { qosClass } });
    expect([
      welcome(["MemoryPressure"], "BestEffort"),
      welcome(["MemoryPressure", "PIDPressure"], "Guaranteed"),
      welcome(["DiskPressure"], "Guaranteed", { tolerations: [{ operator: "Exists" }] }),
    ]).toEqual([false, false, false]);
    expect([
      welcome(["MemoryPressure"], "Burstable"),
      welcome(["MemoryPressure"], "BestEffort", { tolerations: [{ operator: "Exists" }] }),
      welcome(["DiskPressure"], "BestEffort", { priority: 2_000_000_000 }),
    ]).toEqual([true, true, true]);
  });

  test("has thresholds that are read as a kubelet's", () => {
    expect(["7.5%", "100%", "1Ki", 5].map(parseThreshold)).toEqual([
      { share: 0.075 },
      { share: 0 },
      { amount: 1024 },
      { amount: 5 },
    ]);
    for (const text of ["", "%", "101%", "-1", "1GB"]) expect(() => parseThreshold(text)).toThrow("a percentage");
  });
});

describe("the pod that has to go", () => {
  const reading = (available: number, peak = available): Reading => ({
    available,
    capacity: 1e9,
    threshold: 1000,
    notable: 100,
    peak: { available: peak, atMs: 0 },
    shortAtMs: 0,
  });
  const holder = (uid: string, usage: number, more: Partial<Holder> = {}): Holder => ({
    uid,
    usage,
    finished: false,
    critical: false,
    priority: 0,
    request: 0,
    growth: 0,
    ...more,
  });
  const holders = fc.array(
    fc.record({
      uid: fc.uuid(),
      finished: fc.boolean(),
      critical: fc.boolean(),
      priority: fc.nat(2),
      request: fc.nat(500),
      usage: fc.nat(600),
      growth: fc.constant(0),
    }),
    { maxLength: 8 },
  );

  test("is chosen only where going on ends the shortage, and is never critical or small", () => {
    const property = fc.property(fc.nat(1200), fc.nat(20_000), holders, (start, taken, all) => {
      let [available, left] = [start, all as Holder[]];
      for (let victim; (victim = chooseVictim(reading(available, start + taken), left)); available += victim.usage) {
        expect(available).toBeLessThan(1000);
        expect(victim.finished || (!victim.critical && victim.usage >= 100)).toBe(true);
        const gone = victim;
        left = left.filter((one) => one !== gone);
      }
      expect(left.length === all.length || available >= 1000).toBe(true);
    });
    fc.assert(property, { numRuns: 1000 });
  });

  test("follows the kubelet's order, after what finished pods hold", () => {
    let left = [
      holder("within its request", 900, { request: 1000, priority: -5 }),
      holder("important", 800, { priority: 5 }),
      holder("a little above", 700, { request: 600 }),
      holder("far above", 300),
      holder("finished", 100, { finished: true }),
    ];
    for (const { uid } of left.toReversed()) {
      expect(chooseVictim(reading(900), left)?.uid).toBe(uid);
      left = left.slice(0, -1);
    }
  });

  test("is the one that filled the disk, and a finished pod's short log stays", () => {
    expect(chooseVictim(reading(0, 5000), [holder("log", 4, { finished: true }), holder("hog", 5000)])?.uid).toBe(
      "hog",
    );
  });

  test("is none when someone else has taken far more, unless it then uses up the rest", () => {
    expect(chooseVictim(reading(0, 1e6), [holder("job", 2000)])).toBeUndefined();
    expect(chooseVictim(reading(0, 1e6), [holder("job", 2000), holder("hog", 500, { growth: 400 })])?.uid).toBe("hog");
  });

  test("is no bystander when a claim has filled the disk, though evicting it would end the shortage", () => {
    expect(chooseVictim(reading(0, 8000), [holder("idle", 700), holder("idle too", 1400)])).toBeUndefined();
  });

  test("need not be huge where the threshold is", () => {
    const generous = { ...options, evictionHard: { "nodefs.available": { share: 0.5 } } };
    const readings = nextReadings({}, disk(Ti / 2 - Gi), generous, 0);
    expect(chooseVictim(readings["nodefs.available"]!, [holder("hog", 2 * Gi)])?.uid).toBe("hog");
  });

  test("is any that holds much of a quota, however empty the disk", () => {
    expect(chooseVictim({ ...reading(0, 1e6), overQuota: true }, [holder("hog", 500)])?.uid).toBe("hog");
  });
});

test("a pod's limit is the most that its containers may hold at once, and a pod without any is not measured", () => {
  const container = (name: string, limit?: string, more = {}) => ({
    name,
    resources: { limits: limit ? { "ephemeral-storage": limit } : undefined },
    ...more,
  });
  const initContainers = [container("init", "2Gi"), container("side", "1Gi", { restartPolicy: "Always" })];
  const spec = { initContainers, containers: [container("a", "1536Mi"), container("b")] };
  expect(storageLimits(spec)?.pod).toEqual({ bytes: 2560 * Mi, text: "2560Mi" });
  expect(storageLimits({ ...spec, priority: 2_000_001_000 })).toBeUndefined();
  const volumes = [{ name: "v", emptyDir: { sizeLimit: "0" } }];
  expect(storageLimits({ containers: [container("b")], volumes })).toBeUndefined();
});

test("a folder's usage follows no link, counts a file once, and takes any name", async () => {
  const [folder, outside] = [newFolder(), newFolder()];
  writeFileSync(join(outside, "large"), Buffer.alloc(Mi, 1));
  symlinkSync(outside, join(folder, "link"));
  mkdirSync(join(folder, "é"));
  const file = Buffer.concat([Buffer.from(join(folder, "é/")), Buffer.from([0xff])]);
  writeFileSync(file, Buffer.alloc(Mi / 4, 1));
  linkSync(file, join(folder, "again"));
  const bytes = [folder, join(folder, "é"), file].reduce((sum, path) => sum + statSync(path).blocks * 512, 0);
  const usage = await diskUsage(folder);
  expect(usage.inodes).toBe(4);
  expect(usage.bytes - bytes).toBeOneOf([0, 4096]);
  expect(await diskUsage(join(folder, "absent"))).toEqual({ bytes: 0, inodes: 0 });
});
