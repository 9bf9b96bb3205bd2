import { readFileSync } from "node:fs";
import { freemem, totalmem } from "node:os";
type Observations = Partial<Record<"memory.available" | "pid.available", { available: number; capacity: number }>>;

function read(name: string): string {
  return readFileSync(`/proc/${name}`, "latin1");
}

/** Each thread takes a PID. Nothing is known where /proc hides these files. */
function pids(): Observations {
  try {
    const capacity = Math.min(Number(read("sys/kernel/pid_max")), Number(read("sys/kernel/threads-max")));
    const available = capacity - Number(/\/(\d+)/.exec(read("loadavg"))?.[1]);
    return Number.isNaN(available) ? {} : { "pid.available": { available, capacity } };
  } catch {
    return {};
  }
}

/** The memory is the kernel's `MemAvailable`, so a page cache that it can drop is no shortage. */
export function observeHost(): Observations {
  return { "memory.available": { available: freemem(), capacity: totalmem() }, ...pids() };
}
