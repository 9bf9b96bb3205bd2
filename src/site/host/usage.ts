import { readFileSync } from "node:fs";
import type { Usage } from "../../sdk/provider.ts";

const nanosecondsPerTick = 1e7;

/** The whole host's use, as a kubelet reports it: memory counts unless it is free or inactive page cache. */
export function hostUsage(): Usage {
  const [user = 0, nice = 0, system = 0, , , irq = 0, softIrq = 0] = readFileSync("/proc/stat", "latin1")
    .split(/\s+/, 8)
    .slice(1)
    .map(Number);
  const meminfo = readFileSync("/proc/meminfo", "latin1").split("\n");
  const bytes = (name: string): number =>
    Number(meminfo.find((line) => line.startsWith(`${name}:`))?.match(/\d+/)?.[0] ?? 0) * 1024;
  const availableBytes = bytes("MemFree") + bytes("Inactive(file)");
  return {
    time: Date.now(),
    cpuNanoseconds: (user + nice + system + irq + softIrq) * nanosecondsPerTick,
    workingSetBytes: bytes("MemTotal") - availableBytes,
    rssBytes: bytes("AnonPages"),
    availableBytes,
  };
}
