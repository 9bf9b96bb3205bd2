import type { Usage } from "../../../sdk/provider.ts";

export interface Figures extends Usage {
  /** CPU nanoseconds for each second between two samples, and so unknown at the first. */
  nanoCores?: number;
}

export interface ContainerStats {
  name: string;
  startTime: string | undefined;
  figures: Figures;
}

export interface PodStats {
  podRef: { name: string; namespace: string; uid: string };
  startTime: string | undefined;
  /** The totals, unless a running container was not measured. */
  figures: Figures | undefined;
  containers: ContainerStats[];
}

export interface NodeStats {
  name: string;
  startTime: string;
  figures: Figures | undefined;
  pods: PodStats[];
}

/** Go's readers take these as uint64, and refuse the whole answer for one that is not. */
function count(value: unknown): number | undefined {
  return typeof value === "number" && value >= 0 && value < 2 ** 63 ? Math.round(value) : undefined;
}

/** RFC 3339 has four digits for the year. */
const latestTime = Date.UTC(9999, 0);

/** A provider's measurement in whole numbers, or undefined if it is none. */
export function checkUsage(usage: Partial<Usage> | null | undefined): Usage | undefined {
  const time = count(usage?.time);
  const cpuNanoseconds = count(usage?.cpuNanoseconds);
  const workingSetBytes = count(usage?.workingSetBytes);
  if (!time || time > latestTime || cpuNanoseconds === undefined || workingSetBytes === undefined) return undefined;
  const optional = { rssBytes: count(usage?.rssBytes), availableBytes: count(usage?.availableBytes) };
  return { time, cpuNanoseconds, workingSetBytes, ...optional };
}

/** The total of a pod's containers. Its CPU time is given, since runs that have ended count too. */
export function totalOf(parts: Figures[], cpuNanoseconds: number): Figures {
  const sum = (key: keyof Figures): number => parts.reduce((total, part) => total + (part[key] ?? 0), 0);
  const sumOfAll = (key: keyof Figures): number | undefined =>
    parts.every((part) => part[key] !== undefined) ? sum(key) : undefined;
  return {
    time: Math.max(...parts.map(({ time }) => time)),
    cpuNanoseconds,
    workingSetBytes: sum("workingSetBytes"),
    nanoCores: sumOfAll("nanoCores"),
    rssBytes: sumOfAll("rssBytes"),
    availableBytes: sumOfAll("availableBytes"),
  };
}
