import { readdir, readFile } from "node:fs/promises";
import { readStat } from "../../../host/process-identity.ts";
import type { Usage } from "../../../sdk/provider.ts";
import { CpuLedger, type ProcessTime } from "./cpu-ledger.ts";

/** Linux counts in hundredths of a second here on every architecture that we run on. */
const nanosecondsPerTick = 1e7;

interface Sample extends ProcessTime {
  /** Tells it from a later process with the same id. */
  startTime: string | undefined;
  memoryBytes: number;
}

function read(path: string): Promise<string> {
  return readFile(path, "latin1").catch(() => "");
}

/** Adds a process and then its descendants. Pages that they share are divided among them. */
async function sampleTree(samples: Map<number, Sample>, pid: number, startTime?: string): Promise<void> {
  const stat = samples.has(pid) ? undefined : readStat(pid);
  if (!stat || (startTime !== undefined && stat[19] !== startTime)) return;
  const [user = 0, system = 0, childUser = 0, childSystem = 0] = stat.slice(11, 15).map(Number);
  // Ticks would give an idle process no time at all, and metrics-server drops a pod that has a zero.
  const exact = Number.parseInt(await read(`/proc/${pid}/schedstat`)) || 0;
  const kibibytes =
    /^Pss: +(\d+)/m.exec(await read(`/proc/${pid}/smaps_rollup`)) ??
    /^VmRSS:\s+(\d+)/m.exec(await read(`/proc/${pid}/status`));
  samples.set(pid, {
    startTime: stat[19],
    own: Math.max(exact, (user + system) * nanosecondsPerTick),
    reaped: (childUser + childSystem) * nanosecondsPerTick,
    memoryBytes: Number(kibibytes?.[1] ?? 0) * 1024,
  });
  for (const thread of await readdir(`/proc/${pid}/task`).catch(() => [])) {
    for (const child of (await read(`/proc/${pid}/task/${thread}/children`)).split(" ").filter(Boolean)) {
      await sampleTree(samples, Number(child));
    }
  }
}

/** Measures a container from /proc, so that it needs no cgroup: its main process, its execs, and all below them. */
export class UsageMeter {
  readonly #roots = new Set<number>();
  readonly #ledger = new CpuLedger();
  #last = new Map<number, Sample>();
  #underWay: Promise<Usage> | undefined;

  include({ pid, exited }: { pid: number; exited: Promise<unknown> }): void {
    this.#roots.add(pid);
    void exited.then(() => this.#roots.delete(pid));
  }

  /** Calls that overlap share one measurement, since the ledger needs its samples in order. */
  measure(): Promise<Usage> {
    return (this.#underWay ??= this.#measure().finally(() => (this.#underWay = undefined)));
  }

  /** The most that any one process of the last measurement has ever held. The kernel also sees what lies between samples. */
  async highWaterBytes(): Promise<number> {
    let kibibytes = 0;
    for (const [pid, { startTime }] of this.#last) {
      const mark = Number(/^VmHWM:\s+(\d+)/m.exec(await read(`/proc/${pid}/status`))?.[1] ?? 0);
      if (mark > kibibytes && readStat(pid)?.[19] === startTime) kibibytes = mark;
    }
    return kibibytes * 1024;
  }

  async #measure(): Promise<Usage> {
    const samples = new Map<number, Sample>();
    for (const pid of this.#roots) await sampleTree(samples, pid);
    // A process stays the container's when its parent ends.
    for (const [pid, { startTime }] of this.#last) await sampleTree(samples, pid, startTime);
    this.#last = samples;
    const times = new Map([...samples].map(([pid, sample]) => [`${pid} ${sample.startTime}`, sample]));
    const workingSetBytes = [...samples.values()].reduce((total, { memoryBytes }) => total + memoryBytes, 0);
    return { time: Date.now(), cpuNanoseconds: this.#ledger.add(times), workingSetBytes };
  }
}
