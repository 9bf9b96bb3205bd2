/** Whether a node is under pressure, and what that means for its conditions and for new pods. */

import { tolerates } from "../../../kube/api/taints.ts";
import type { PodSpec } from "../../../kube/api/types.ts";
import type { NodeDescription } from "../../../sdk/provider.ts";
import { isCritical } from "./limits.ts";
import { defaultThresholds, levelOf, signals, type EvictionOptions, type Signal } from "./thresholds.ts";

export interface Observation {
  available: number;
  capacity: number;
  /** The user's quota is used up, whatever the disk has left. */
  overQuota?: boolean;
}

/** A signal that the host does not have, or that could not be read, is left out. */
export type Observations = Partial<Record<Signal, Observation>>;

export interface Reading extends Observation {
  threshold: number;
  /** Less than this makes no difference to the node. */
  notable: number;
  /** The most that was available of late, or before the shortage began. */
  peak: { available: number; atMs: number };
  /** When less than the threshold was last available. */
  shortAtMs: number;
}

export type Readings = Partial<Record<Signal, Reading>>;
export type PressureType = "MemoryPressure" | "DiskPressure" | "PIDPressure";

const peakLastsMs = 600_000;

const conditionRules = {
  MemoryPressure: {
    signals: ["memory.available"],
    reason: "KubeletHasInsufficientMemory",
    message: "kubelet has insufficient memory available",
  },
  DiskPressure: {
    signals: ["nodefs.available", "nodefs.inodesFree"],
    reason: "KubeletHasDiskPressure",
    message: "kubelet has disk pressure",
  },
  PIDPressure: {
    signals: ["pid.available"],
    reason: "KubeletHasInsufficientPID",
    message: "kubelet has insufficient PID available",
  },
} as const satisfies Record<PressureType, { signals: Signal[]; reason: string; message: string }>;

export function isShort(reading: Pick<Reading, "available" | "threshold"> | undefined): boolean {
  return reading !== undefined && reading.available < reading.threshold;
}

/** A signal that was not observed keeps its reading: a failed look-up is neither a shortage nor the end of one. */
export function nextReadings(
  before: Readings,
  observations: Observations,
  { evictionHard }: EvictionOptions,
  nowMs: number,
): Readings {
  const readings = { ...before };
  for (const signal of signals) {
    const seen = observations[signal];
    if (!seen) continue;
    const { available } = seen;
    const threshold = levelOf(evictionHard[signal] ?? defaultThresholds[signal], seen.capacity);
    const short = isShort({ available, threshold });
    const { peak, shortAtMs = -Infinity } = before[signal] ?? {};
    const keepsPeak = peak && peak.available > available && (short || nowMs - peak.atMs < peakLastsMs);
    readings[signal] = {
      ...seen,
      threshold,
      notable: Math.min(threshold, defaultThresholds[signal].amount ?? Infinity) / 10,
      peak: keepsPeak ? peak : { available, atMs: nowMs },
      shortAtMs: short ? nowMs : shortAtMs,
    };
  }
  return readings;
}

export function pressuresOf(readings: Readings, options: EvictionOptions, nowMs: number): PressureType[] {
  const holds = (reading: Reading | undefined): boolean =>
    isShort(reading) || nowMs - (reading?.shortAtMs ?? -Infinity) < options.evictionPressureTransitionPeriod;
  return (Object.keys(conditionRules) as PressureType[]).filter((type) =>
    conditionRules[type].signals.some((signal) => holds(readings[signal])),
  );
}

export function conditionsOf(pressures: readonly PressureType[]): NonNullable<NodeDescription["conditions"]> {
  return pressures.map((type) => {
    const { reason, message } = conditionRules[type];
    return { type, status: "True", reason, message };
  });
}

const memoryTaint = { key: "node.kubernetes.io/memory-pressure", effect: "NoSchedule" };

/** The kubelet's message, if it would reject a new pod. Want of memory alone keeps out only BestEffort pods. */
export function pressureRejection(
  pressures: readonly PressureType[],
  { spec, status }: { spec: PodSpec; status?: { qosClass?: string } },
): string | undefined {
  if (pressures.length === 0 || isCritical(spec)) return undefined;
  const bearsIt = status?.qosClass !== "BestEffort" || spec.tolerations?.some((one) => tolerates(one, memoryTaint));
  if (bearsIt && pressures.every((type) => type === "MemoryPressure")) return undefined;
  return `The node had condition: [${pressures.join(" ")}]. `;
}
