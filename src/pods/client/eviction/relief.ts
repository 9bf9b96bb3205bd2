/** What to do about a shortage. farlet shares its host, so it first asks whether its pods are the cause. */

import { formatQuantity } from "../../../kube/api/quantity.ts";
import { isShort, type Reading } from "./pressure.ts";
import type { Signal } from "./thresholds.ts";

/** A pod, with figures in the signal's unit. */
export interface Holder {
  uid: string;
  /** Nothing of it runs, so only files are left. */
  finished: boolean;
  critical: boolean;
  priority: number;
  request: number;
  usage: number;
  /** Since it was first measured in this shortage. */
  growth: number;
}

function total(holders: readonly Holder[]): number {
  return holders.reduce((sum, { usage }) => sum + usage, 0);
}

/** The kubelet's: those above their request first, then by priority, then by how far they are above it. */
function evictionOrder(a: Holder, b: Holder): number {
  const excess = ({ usage, request }: Holder): number => usage - request;
  return Number(excess(b) > 0) - Number(excess(a) > 0) || a.priority - b.priority || excess(b) - excess(a);
}

/** The finished pod to clear or the running pod to evict, or none if that would not help. */
export function chooseVictim(reading: Reading, holders: readonly Holder[]): Holder | undefined {
  if (!isShort(reading)) return undefined;
  const { available, threshold, notable, peak, overQuota } = reading;
  const finished = holders.filter((one) => one.finished && one.usage > 0).sort((a, b) => b.usage - a.usage);
  const running = holders.filter((one) => !one.finished && !one.critical && one.usage >= notable).sort(evictionOrder);

  // Pods that could not give back half of what was lately free did not take it. A quota shows neither figure.
  const needed = overQuota ? notable : Math.max(threshold, peak.available / 2) - available;
  if (total(finished) + total(running) >= needed) {
    return total(finished) >= Math.min(threshold - available, notable) ? finished[0] : running[0];
  }
  // Others made the shortage. A pod that then uses up the little they left still has to go.
  return available < notable ? [...finished, ...running].find(({ growth }) => growth >= notable) : undefined;
}

const resourceNames = {
  "memory.available": "memory",
  "nodefs.available": "ephemeral-storage",
  "nodefs.inodesFree": "inodes",
  "pid.available": "pids",
} as const satisfies Record<Signal, string>;

export function resourceOf(signal: Signal): string {
  return resourceNames[signal];
}

/** In the kubelet's words. */
export function evictionMessage(signal: Signal, reading: Reading, name: string, { usage, request }: Holder): string {
  const resource = resourceOf(signal);
  const text = (amount: number): string =>
    resource === "inodes"
      ? `${amount}`
      : formatQuantity(BigInt(Math.floor(amount / 1024)) * 1024n * 10n ** 9n, "binary");
  const low = `The node was low on resource: ${resource}. `;
  const levels = `Threshold quantity: ${text(reading.threshold)}, available: ${text(reading.available)}. `;
  const use = `Pod ${name} was using ${text(usage)}, request is ${text(request)}, has larger consumption of ${resource}. `;
  return low + levels + (usage > request ? use : "");
}
