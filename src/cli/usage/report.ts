import { formatDuration } from "../../data/duration.ts";
import { sumUsage, type UsageTotal } from "../../sdk/provider.ts";
import { table } from "../table.ts";
import type { Period } from "./period.ts";

interface Figures {
  pods: number;
  cpuHours: number;
  gpuHours: number;
  /** Of all those pods together. */
  waitSeconds: number;
  /** The highest of any one pod, or 0 if none was measured. */
  peakMemoryBytes: number;
}

export interface UsageReport extends Period {
  namespaces: (Figures & { namespace: string })[];
  total: Figures;
}

const hourMs = 3_600_000;

function figuresOf(total: Partial<UsageTotal> = {}): Figures {
  const { pods = 0, cpuMs = 0, gpuMs = 0, waitMs = 0, peakMemoryBytes = 0 } = total;
  return { pods, cpuHours: cpuMs / hourMs, gpuHours: gpuMs / hourMs, waitSeconds: waitMs / 1000, peakMemoryBytes };
}

/** Throws for a period that has only a part of a total's days. */
export function usageReport(totals: readonly UsageTotal[], period: Period): UsageReport {
  const { since = "0", until = "9999-12-31" } = period;
  const within = totals.filter(({ firstDay, lastDay }) => lastDay >= since && firstDay <= until);
  const cut = within.find(({ firstDay, lastDay }) => firstDay < since || lastDay > until);
  if (cut) {
    const days = `the days from ${cut.firstDay} to ${cut.lastDay}`;
    throw new Error(`${days} are kept as one total for ${cut.namespace}: choose a period with all of them, or none`);
  }
  const sums = [...sumUsage(within).values()].sort((a, b) => (a.namespace < b.namespace ? -1 : 1));
  return {
    ...period,
    namespaces: sums.map((sum) => ({ namespace: sum.namespace, ...figuresOf(sum) })),
    total: figuresOf(sumUsage(sums, () => "").get("")),
  };
}

export function usageTable({ namespaces, total, since, until }: UsageReport): string {
  if (namespaces.length === 0) return `No pod has finished${(since ?? until) ? " in that period" : ""}.\n`;
  const rows = namespaces.length > 1 ? [...namespaces, { namespace: "<all>", ...total }] : namespaces;
  return table([
    ["NAMESPACE", "PODS", "CPU HOURS", "GPU HOURS", "MEAN WAIT", "PEAK MEMORY"],
    ...rows.map(({ namespace, pods, cpuHours, gpuHours, waitSeconds, peakMemoryBytes }) => [
      namespace,
      pods,
      cpuHours.toFixed(3),
      gpuHours.toFixed(3),
      formatDuration(Math.round(waitSeconds / pods) * 1000),
      peakMemoryBytes > 0 ? `${Math.ceil(peakMemoryBytes / 2 ** 20)}Mi` : "<unknown>",
    ]),
  ]);
}
