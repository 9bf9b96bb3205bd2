import type { CheckContext } from "./checks.ts";

/** What finished pods of one namespace have used. The amounts are whole numbers, so their sums are exact. */
export interface UsageTotal {
  namespace: string;
  /** The first and the last day on which one of them ended, in UTC and as `2026-01-31`. */
  firstDay: string;
  lastDay: string;
  pods: number;
  waitMs: number;
  /** Of one CPU, and of one GPU. */
  cpuMs: number;
  gpuMs: number;
  /** The highest of any one pod, or 0 if none was measured. */
  peakMemoryBytes: number;
}

export interface UsageContext<Options = unknown> extends Pick<CheckContext<Options>, "options" | "node" | "baseDir"> {
  /** The UID of the cluster's `kube-system` namespace. */
  readonly clusterId: string;
  readonly signal: AbortSignal;
}

/** Adds up the totals that have the same key, into `sums` if that is given. */
export function sumUsage(
  totals: Iterable<UsageTotal>,
  keyOf: (total: UsageTotal) => string = ({ namespace }) => namespace,
  sums = new Map<string, UsageTotal>(),
): Map<string, UsageTotal> {
  for (const total of totals) {
    const { namespace, firstDay, lastDay } = total;
    const key = keyOf(total);
    const sum = sums.get(key) ?? { firstDay, lastDay, pods: 0, waitMs: 0, cpuMs: 0, gpuMs: 0, peakMemoryBytes: 0 };
    sums.set(key, {
      namespace,
      firstDay: firstDay < sum.firstDay ? firstDay : sum.firstDay,
      lastDay: lastDay > sum.lastDay ? lastDay : sum.lastDay,
      pods: sum.pods + total.pods,
      waitMs: sum.waitMs + total.waitMs,
      cpuMs: sum.cpuMs + total.cpuMs,
      gpuMs: sum.gpuMs + total.gpuMs,
      peakMemoryBytes: Math.max(sum.peakMemoryBytes, total.peakMemoryBytes),
    });
  }
  return sums;
}
