import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import type { Pod } from "../../../src/kube/api/types.ts";
import { formatResourceMetrics } from "../../../src/kubelet/server/stats/resource-metrics.ts";
import { StatsCollector, statsDeadlineMs } from "../../../src/kubelet/server/stats/stats-collector.ts";
import { formatSummary } from "../../../src/kubelet/server/stats/summary.ts";
import { UsageHistory } from "../../../src/kubelet/server/stats/usage-history.ts";
import type { NodeUsage, PodStreams, Usage } from "../../../src/sdk/provider.ts";

const start = "2030-01-01T00:00:00Z";
const identity = { name: "n", startTime: start };

/** `runs` has each container's restart count, or null for one that waits. */
function pod(uid: string, runs: Record<string, number | null> = { a: 0 }) {
  const containerStatuses = Object.entries(runs).map(([name, restartCount]) => ({
    name,
    restartCount: restartCount ?? 0,
    state: restartCount === null ? { waiting: {} } : { running: { startedAt: start } },
  }));
  return { metadata: { uid, name: uid, namespace: "ns" }, status: { startTime: start, containerStatuses } } as Pod;
}

function usage(seconds: number, cpuNanoseconds: number, more: Partial<Usage> = {}) {
  return { time: Date.parse(start) + seconds * 1000, cpuNanoseconds, workingSetBytes: 100, ...more };
}

function scraper() {
  const history = new UsageHistory();
  return (pods: Pod[], measured: NodeUsage["pods"], node?: Usage) => history.add({ node, pods: measured }, pods, pods);
}

describe("figures", () => {
  test("have a rate from the second sample on, over at least a second", () => {
    const scrape = scraper();
    const rates = [
      usage(0, 5e9),
      usage(2, 6e9),
      usage(2.01, 6.01e9),
      usage(4, 6.2e9),
      usage(1, 7e9),
      usage(2, 9e9),
    ].map((a) => scrape([pod("p")], { p: { a } }).pods[0]!.figures!.nanoCores);
    expect(rates).toEqual([undefined, 5e8, 5e8, 1e8, 1e8, 2e9]);
  });

  test("never fall for a run or a pod, and never exceed what was measured", () => {
    const sample = fc.record({ cpu: fc.option(fc.nat()), restarts: fc.nat(5).map((n) => n === 0) });
    fc.assert(
      fc.property(fc.array(fc.record({ a: sample, b: sample, time: fc.nat(20) })), (steps) => {
        const scrape = scraper();
        const runs = { a: 0, b: 0 };
        const highest = new Map<string, number>();
        for (const step of steps) {
          const measured: Record<string, Usage> = {};
          for (const name of ["a", "b"] as const) {
            const { cpu, restarts } = step[name];
            if (restarts) runs[name]++;
            if (cpu === null) continue;
            measured[name] = usage(step.time, cpu);
            highest.set(name + runs[name], Math.max(cpu, highest.get(name + runs[name]) ?? 0));
          }
          const [stats] = scrape([pod("p", runs)], { p: measured }).pods;
          expect(stats?.containers.map(({ name }) => name) ?? []).toEqual(Object.keys(measured));
          for (const { name, figures } of stats?.containers ?? []) {
            expect(figures.cpuNanoseconds).toBe(highest.get(name + runs[name as "a"]));
            expect(figures.nanoCores ?? 0).toBeGreaterThanOrEqual(0);
          }
          const total = [...highest.values()].reduce((sum, cpu) => sum + cpu, 0);
          expect(stats?.figures?.cpuNanoseconds).toBe(measured.a && measured.b ? total : undefined);
        }
      }),
    );
  });

  test("are only of the node's running containers", () => {
    const measured = { a: usage(0, 1), waits: usage(0, 2), unknown: usage(0, 3) };
    const { pods } = scraper()([pod("p", { a: 0, waits: null }), pod("silent")], { p: measured, foreign: measured });
    expect(pods).toMatchObject([{ podRef: { uid: "p" }, containers: [{ name: "a" }], figures: { cpuNanoseconds: 1 } }]);
  });

  test("are dropped when the container restarted during the measurement", () => {
    const measured = { pods: { p: { a: usage(0, 9e9) } } };
    expect(new UsageHistory().add(measured, [pod("p")], [pod("p", { a: 1 })]).pods).toEqual([]);
  });

  test("of a pod that has left are forgotten, and a host's may start again", () => {
    const scrape = scraper();
    scrape([pod("p")], { p: { a: usage(0, 9) } }, usage(0, 9));
    scrape([], {});
    const fresh = { cpuNanoseconds: 1, nanoCores: undefined };
    expect(scrape([pod("p")], { p: { a: usage(5, 1) } }, usage(5, 1))).toMatchObject({
      figures: fresh,
      pods: [{ figures: fresh }],
    });
  });

  test("are whole numbers that Go can read, whatever a provider says", () => {
    const value = fc.oneof({ arbitrary: fc.double({ min: 0, max: 1e13 }), weight: 5 }, fc.double(), fc.anything());
    const fields = { time: value, cpuNanoseconds: value, workingSetBytes: value, rssBytes: value };
    fc.assert(
      fc.property(fc.oneof(fc.record(fields), fc.anything()), (given) => {
        const stats = { ...identity, ...scraper()([pod("p")], { p: { a: given as Usage } }, given as Usage) };
        for (const [, figure] of formatSummary(stats).matchAll(/(?:Bytes|Seconds)":([^,}]*)/g)) {
          expect(figure).toMatch(/^\d{1,19}$/);
        }
        expect(formatResourceMetrics(stats)).toMatch(/^((# .*|\w+(\{.*\})? \d[\d.e-]*( \d+)?)\n)*$/);
      }),
    );
  });
});

test("label values read back as they were", () =>
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom(...'a\\"\n},né'.split("")) }), (name) => {
      const text = formatResourceMetrics({ ...identity, ...scraper()([pod(name)], { [name]: { a: usage(0, 1) } }) });
      const [, quoted] = /^pod_memory_working_set_bytes\{namespace="ns",pod=(".*")\} 100 \d+$/m.exec(text)!;
      expect(JSON.parse(quoted!)).toBe(name);
    }),
  ));

describe("a collector", () => {
  function collector(stats: PodStreams["stats"], signal = new AbortController().signal) {
    const pods = [pod("p"), pod("ended")];
    const node = { name: "n", providerType: "test", streams: { stats }, pods: () => pods, pod: () => undefined };
    return new StatsCollector({ ...node, isRunning: (each) => each === pods[0] }, 0, signal);
  }

  test("shares one call among scrapes that overlap, and keeps no answer", async () => {
    const stats = vi.fn(async () => ({ node: usage(0, 1), pods: {} }));
    const shared = collector(stats);
    const [first, second] = await Promise.all([shared.collect(), shared.collect()]);
    expect(second).toBe(first);
    expect(stats.mock.calls).toEqual([["n", [pod("p")], expect.any(AbortSignal)]]);
    await shared.collect();
    expect(stats).toHaveBeenCalledTimes(2);
  });

  test("gives up on a provider that does not answer, and asks again at the next scrape", async () => {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const signals: AbortSignal[] = [];
    const slow = collector(async (_node, _pods, signal) =>
      signals.push(signal) === 1 ? new Promise<never>(() => {}) : { pods: {} },
    );
    const failure = slow.collect().catch((error) => error);
    await vi.advanceTimersByTimeAsync(statsDeadlineMs);
    expect(await failure).toMatchObject({ code: 500, message: "provider test gave no stats: no answer within 8 s" });
    expect(signals[0]!.aborted).toBe(true);
    expect(await slow.collect()).toMatchObject({ pods: [] });
  });
});
