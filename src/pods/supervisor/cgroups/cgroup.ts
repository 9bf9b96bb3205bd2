import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { rmdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { sleep } from "../../../async/time.ts";
import { errorCode } from "../../../data/errors.ts";
import { readIfExists } from "../../../host/files.ts";
import type { CgroupParents, Limits } from "../../protocol/pod-folder.ts";

const periodMicroseconds = 100_000;

/** The files of both versions of cgroups, in the order of writing. A cgroup has those of its own version. */
export function limitFiles({ memoryBytes, milliCpu }: Limits): Record<keyof CgroupParents, Record<string, string>> {
  const quota = Math.max(1000, ((milliCpu ?? 0) * periodMicroseconds) / 1000);
  const bytes = `${memoryBytes}`;
  return {
    memory: memoryBytes
      ? {
          "memory.limit_in_bytes": bytes,
          "memory.memsw.limit_in_bytes": bytes,
          "memory.max": bytes,
          "memory.swap.max": "0",
          "memory.oom.group": "1",
        }
      : {},
    cpu: milliCpu
      ? {
          "cpu.cfs_period_us": `${periodMicroseconds}`,
          "cpu.cfs_quota_us": `${quota}`,
          "cpu.max": `${quota} ${periodMicroseconds}`,
        }
      : {},
  };
}

export function oomKills(cgroup: string): number {
  const events = readIfExists(join(cgroup, "memory.events")) ?? readIfExists(join(cgroup, "memory.oom_control"));
  return Number(/^oom_kill (\d+)/m.exec(events ?? "")?.[1] ?? 0);
}

/** The cgroup of one run of a container. One without limits gets none, since joining one takes milliseconds. */
export class Cgroup {
  readonly #paths: CgroupParents;
  readonly #made = new Set<string>();

  constructor({ memory, cpu }: CgroupParents, id: string) {
    this.#paths = { memory: memory && join(memory, `farlet-${id}`), cpu: cpu && join(cpu, `farlet-${id}`) };
  }

  create(limits: Limits): void {
    const files = limitFiles(limits);
    for (const controller of ["memory", "cpu"] as const) {
      const path = this.#paths[controller];
      const settings = Object.entries(files[controller]);
      if (!path || settings.length === 0) continue;
      mkdirSync(path, { recursive: true });
      this.#made.add(path);
      for (const [name, value] of settings) if (existsSync(join(path, name))) writeFileSync(join(path, name), value);
    }
  }

  async add(pid: number): Promise<void> {
    for (const path of this.#made) await writeFile(join(path, "cgroup.procs"), `${pid}`);
  }

  ranOutOfMemory(): boolean {
    const { memory } = this.#paths;
    return memory !== undefined && oomKills(memory) > 0;
  }

  /** Its processes have ended, but the kernel may take a moment to agree. */
  async remove(): Promise<void> {
    for (const path of Object.values(this.#paths) as (string | undefined)[]) {
      for (let tries = 0; path && tries < 100; tries++) {
        if ((await rmdir(path).catch(errorCode)) !== "EBUSY") break;
        await sleep(20);
      }
    }
  }
}
