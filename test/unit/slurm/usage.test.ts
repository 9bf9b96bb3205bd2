import { appendFileSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { parseDay } from "../../../src/cli/usage/period.ts";
import { usageReport, usageTable } from "../../../src/cli/usage/report.ts";
import { jobSize, jobStart } from "../../../src/pods/supervisor/stats/job-size.ts";
import {
  dayOf,
  foldEntries,
  formatEntries,
  isOfPod,
  parseEntries,
  type PodEntry,
} from "../../../src/providers/slurm/usage/entries.ts";
import { Ledger, type LedgerServices, readLedger } from "../../../src/providers/slurm/usage/ledger.ts";
import { entryOf, type Evidence } from "../../../src/providers/slurm/usage/pod-account.ts";
import { sumUsage } from "../../../src/sdk/provider.ts";
import { inProcessSite } from "../../../src/site/site.ts";
import { silentLogger as log } from "../../../src/telemetry/log.ts";

const now = Date.parse("2026-06-30T12:00:00Z");
const [hour, day] = [3_600_000, 86_400_000];

function entry(uid: string | number, { namespace = "a", daysAgo = 0, cpuMs = hour } = {}): PodEntry {
  const ended = dayOf(now - daysAgo * day);
  const amounts = { pods: 1, waitMs: 2000, cpuMs, gpuMs: 2 * cpuMs, peakMemoryBytes: cpuMs };
  return { uid: `${uid}`, startedAt: 1, namespace, firstDay: ended, lastDay: ended, ...amounts };
}

const entries = fc
  .array(fc.record({ namespace: fc.constantFrom("a", "b"), daysAgo: fc.nat(800), cpuMs: fc.nat() }), { maxLength: 30 })
  .map((all) => all.map((one, index) => entry(index, one)));

describe("the ledger's text", () => {
  test("has each pod once, however its writes were torn and repeated", () => {
    fc.assert(
      fc.property(entries, fc.array(fc.nat()), (all, cuts) => {
        const text = formatEntries(all);
        const torn = cuts.map((cut) => text.slice(0, cut % (text.length + 1)));
        expect(parseEntries([...torn, text, ...torn].join(""), "file")).toEqual(all);
      }),
    );
  });

  test("of a later version is refused", () => {
    expect(() => parseEntries('\n{"version":2}', "file")).toThrow("file has format version 2");
  });

  test("keeps its sums, its recent days and the pods that may return when it is folded", () => {
    fc.assert(
      fc.property(entries, fc.func(fc.boolean()), fc.nat(400), (all, mayReturn, daysAgo) => {
        const folded = parseEntries(formatEntries(foldEntries(all, mayReturn, now)), "file");
        for (const period of [{}, { since: dayOf(now - daysAgo * day) }])
          expect(usageReport(folded, period)).toEqual(usageReport(all, period));
        expect(folded.filter(isOfPod)).toEqual(all.filter(({ uid }) => mayReturn(uid)));
      }),
    );
  });

  test("has no more lines after ten years than after two", () => {
    const daily = (days: number) => Array.from({ length: days }, (_, daysAgo) => entry(daysAgo, { daysAgo }));
    expect([730, 3650].map((days) => foldEntries(daily(days), () => false, now).length)).toEqual([402, 402]);
  });
});

describe("the ledger", () => {
  function folder() {
    const path = mkdtempSync(join(tmpdir(), "farlet-"));
    onTestFinished(() => rmSync(path, { recursive: true }));
    const site = inProcessSite({ log, signal: AbortSignal.abort() });
    /** Its signal has aborted, so it writes only when it must: it is as if killed at any other moment. */
    const open = (own: LedgerServices["site"] = site) =>
      Ledger.open({ site: own, work: { path, check: async () => {} }, log, signal: AbortSignal.abort() });
    const count = async () => sumUsage(await readLedger(site, path)).get("a")?.pods;
    const withAppend = (appendDurable: typeof site.appendDurable) =>
      open({ appendDurable, readIfExists: site.readIfExists, writeFileDurable: site.writeFileDurable });
    return { site, open, withAppend, count, file: join(path, "usage.jsonl") };
  }

  test("counts a pod once across restarts, torn lines and folds", async () => {
    const { open, count, file } = folder();
    for (let round = 0; round < 3; round++) {
      (await open()).add(entry(`unwritten-${round}`));
      const ledger = await open();
      ledger.retain((uid) => uid === "kept");
      expect(ledger.add(entry("kept", { cpuMs: round })).cpuMs).toBe(0);
      ledger.add(entry(`unwritten-${round}`));
      for (let index = 0; index < 1000; index++) ledger.add(entry(`${round}-${index}`));
      await ledger.secure(`${round}-0`);
      expect([await count(), ledger.totals()[0]?.pods]).toEqual(Array(2).fill(1 + 1001 * (round + 1)));
      expect(readFileSync(file, "utf8").trim().split("\n")).toHaveLength(2);
      appendFileSync(file, formatEntries([entry("torn")]).slice(0, -9));
    }
  });

  test("holds up a removal until the entry is written, and writes many at once", async () => {
    const { site, withAppend, count } = folder();
    let writes = 0;
    const ledger = await withAppend(async (...args) => {
      await site.appendDurable(...args);
      if (++writes === 1) throw new Error("the answer was lost");
    });
    ledger.add(entry(0));
    await expect(ledger.secure("0")).rejects.toThrow("the answer was lost");
    await Promise.all(Array.from({ length: 50 }, (_, index) => ledger.secure(ledger.add(entry(index)).uid)));
    expect([writes, await count(), ledger.totals()[0]?.pods]).toEqual([2, 50, 50]);
  });

  test("lets a pod be removed from a full disk, and writes its entry later", async () => {
    const { site, withAppend, count } = folder();
    let isFull = true;
    const full = Object.assign(new Error("no space"), { errno: -constants.errno.ENOSPC });
    const ledger = await withAppend((...args) => (isFull ? Promise.reject(full) : site.appendDurable(...args)));
    await ledger.secure(ledger.add(entry(0)).uid);
    isFull = false;
    await ledger.secure(ledger.add(entry(1)).uid);
    expect(await count()).toBe(2);
  });
});

describe("a pod", () => {
  const at = (hours: number) => now + hours * hour;
  const running = { running: { startedAt: new Date(at(1)).toISOString() } };
  const ended = (exitCode: number) => ({ terminated: { exitCode, finishedAt: new Date(at(2)).toISOString() } });
  const job = (state: string) => ({ state, reason: "", hosts: "", endTime: at(5) });
  const lastSign = { version: 1, at: at(4), peakMemoryBytes: 9 } as const;

  test.each([
    ["its last container's end", ended(0), ended(1), at(3), job("FAILED"), lastSign, 2],
    ["the end of an init container that failed", ended(1), {}, undefined, job("RUNNING"), lastSign, 2],
    ["its supervisor's end, if no container could start", {}, {}, at(3), job("FAILED"), lastSign, 3],
    ["its job's end, if that was killed", ended(0), running, undefined, job("NODE_FAIL"), lastSign, 5],
    ["its last sign of life, if Slurm has forgotten the job", ended(0), running, undefined, "purged", lastSign, 4],
    ["its last sign of life, if the job is queued again", ended(0), running, undefined, job("PENDING"), lastSign, 4],
    ["its last record, if nothing else is known", running, {}, undefined, "purged", undefined, 1],
  ] as const)("counts until %s", (_, init, regular, finishedAt, job, lastSign, hours) => {
    const evidence: Evidence = {
      containers: [
        { name: "init", kind: "init" },
        { name: "regular", kind: "regular" },
      ],
      status: {
        version: 1,
        startedAt: now - 7000,
        finished: finishedAt !== undefined,
        containers: { init: { facts: { state: init } }, regular: { facts: { state: regular } } },
        usage: { milliCpu: 500, gpus: 2, startedAt: now, finishedAt, peakMemoryBytes: 5 },
      },
      job,
      lastSign,
    };
    expect(entryOf({ uid: "u", namespace: "a", name: "p" }, evidence)).toMatchObject({
      waitMs: 7000,
      cpuMs: (hours * hour) / 2,
      gpuMs: hours * hour * 2,
      peakMemoryBytes: lastSign ? 9 : 5,
    });
  });
});

describe("a job", () => {
  test("has the CPUs of all its hosts", () => {
    const run = fc.tuple(fc.integer({ min: 1, max: 512 }), fc.integer({ min: 1, max: 20 }));
    fc.assert(
      fc.property(fc.array(run), (runs) => {
        const text = runs.map(([cpus, hosts]) => (hosts > 1 ? `${cpus}(x${hosts})` : cpus)).join(",");
        const all = runs.flatMap(([cpus, hosts]) => Array<number>(hosts).fill(cpus * 1000));
        expect(jobSize({ SLURM_JOB_CPUS_PER_NODE: text }).milliCpu).toBe(all.reduce((a, b) => a + b, 0));
      }),
    );
  });

  test.each([
    [{}, 0],
    [{ SLURM_GPUS_ON_NODE: "4", SLURM_GPUS: "1" }, 4],
    [{ SLURM_JOB_NUM_NODES: "3", SLURM_GPUS_ON_NODE: "2" }, 6],
    [{ SLURM_JOB_NUM_NODES: "2", SLURM_GPUS_ON_NODE: "2", SLURM_GPUS: "a100:2,h100:1" }, 3],
    [{ SLURM_JOB_NUM_NODES: "2", SLURM_GPUS_ON_NODE: "4", SLURM_GPUS_PER_TASK: "2", SLURM_NTASKS: "3" }, 6],
  ])("with %j has %i GPUs", (env, gpus) => {
    expect(jobSize(env).gpus).toBe(gpus);
  });

  test("starts when Slurm says, or else with its process", () => {
    expect(jobStart({ SLURM_JOB_START_TIME: "1000" })).toBe(1_000_000);
    expect(jobStart({})).toBeLessThanOrEqual(Date.now() - process.uptime() * 1000 + 1000);
    expect(jobStart({})).toBeGreaterThan(Date.now() - process.uptime() * 1000 - 60_000);
  });
});

describe("farlet usage", () => {
  const all = [entry(0, { namespace: "b", daysAgo: 2 }), entry(1, { daysAgo: 1 }), entry(2, { cpuMs: hour / 2 })];

  test("prints a row for each namespace, and their sum", () => {
    expect(usageTable(usageReport(all, {})).split("\n")).toEqual([
      "NAMESPACE   PODS   CPU HOURS   GPU HOURS   MEAN WAIT   PEAK MEMORY",
      "a           2      1.500       3.000       2s          4Mi",
      "b           1      1.000       2.000       2s          4Mi",
      "<all>       3      2.500       5.000       2s          4Mi",
      "",
    ]);
  });

  test("includes both ends of a period", () => {
    expect(usageReport(all, { since: "2026-06-29", until: "2026-06-29" }).total).toMatchObject({
      pods: 1,
      cpuHours: 1,
    });
  });

  test("refuses a period that cuts a total", () => {
    const old = foldEntries([entry(0, { daysAgo: 500 }), entry(1, { daysAgo: 600 })], () => false, now);
    expect(() => usageReport(old, { since: dayOf(now - 550 * day) })).toThrow("are kept as one total for a");
  });

  test.each(["2026-02-30", "2026-1-1", "yesterday", "2026-01-01T10:00:00Z"])("refuses the day %s", (text) => {
    expect(() => parseDay(text)).toThrow("Use a day such as");
  });
});
