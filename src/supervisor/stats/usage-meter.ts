import { readdir, readFile } from "node:fs/promises";
import { readStat } from "../../host/process-identity.ts";
import type { Usage } from "../../provider.ts";

/** Linux counts in hundredths of a second here on every architecture that we run on. */
const nanosecondsPerTick = 1e7;

interface Sample {
  cpuNanoseconds: number;
  memoryBytes: number;
}

function read(path: string): Promise<string> {
  return readFile(path, "latin1").catch(() => "");
}

/** A process with its descendants, the ended ones' CPU time included. Pages that they share count once. */
async function sampleTree(pid: number): Promise<Sample> {
  const stat = readStat(pid) ?? [];
  const [user = 0, system = 0, childUser = 0, childSystem = 0] = stat.slice(11, 15).map(Number);
  // Ticks would give an idle process no time at all, and metrics-server drops a pod that has a zero.
  const exact = Number.parseInt(await read(`/proc/${pid}/schedstat`)) || 0;
  const kibibytes =
    /^Pss: +(\d+)/m.exec(await read(`/proc/${pid}/smaps_rollup`)) ??
    /^VmRSS:\s+(\d+)/m.exec(await read(`/proc/${pid}/status`));
  const total = {
    cpuNanoseconds:
      Math.max(exact, (user + system) * nanosecondsPerTick) + (childUser + childSystem) * nanosecondsPerTick,
    memoryBytes: Number(kibibytes?.[1] ?? 0) * 1024,
  };
  for (const thread of await readdir(`/proc/${pid}/task`).catch(() => [])) {
    for (const child of (await read(`/proc/${pid}/task/${thread}/children`)).split(" ").filter(Boolean)) {
      const sample = await sampleTree(Number(child));
      total.cpuNanoseconds += sample.cpuNanoseconds;
      total.memoryBytes += sample.memoryBytes;
    }
  }
  return total;
}

/** Measures a container from /proc, so that it needs no cgroup: its main process, its execs, and all below them. */
export class UsageMeter {
  /** The CPU time of each tree that has been counted. */
  readonly #counted = new Map<number, number>();
  #cpuNanoseconds = 0;

  include({ pid, exited }: { pid: number; exited: Promise<unknown> }): void {
    this.#counted.set(pid, 0);
    void exited.then(() => this.#counted.delete(pid));
  }

  async measure(): Promise<Usage> {
    let workingSetBytes = 0;
    for (const pid of this.#counted.keys()) {
      const { cpuNanoseconds, memoryBytes } = await sampleTree(pid);
      const counted = this.#counted.get(pid);
      workingSetBytes += memoryBytes;
      if (counted === undefined || cpuNanoseconds <= counted) continue;
      this.#cpuNanoseconds += cpuNanoseconds - counted;
      this.#counted.set(pid, cpuNanoseconds);
    }
    return { time: Date.now(), cpuNanoseconds: this.#cpuNanoseconds, workingSetBytes };
  }
}
