import { existsSync, mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { rmdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { sleep } from "../../../async/time.ts";
import { errorCode } from "../../../data/errors.ts";
import { readIfExists } from "../../../host/files.ts";
import { mountsOf } from "../../../host/mounts.ts";
import type { CgroupParents, Limits } from "../../protocol/pod-folder.ts";
import { isWithin } from "../volumes/paths.ts";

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

/** Version 2 would kill for a limit below what is in use, and version 1 takes none above that of memory and swap together. */
function makeRoom(cgroup: string, bytes: number): void {
  const read = (name: string): string | undefined => readIfExists(join(cgroup, name));
  const amounts = (read("memory.stat") ?? "").matchAll(/^(?:anon|rss|shmem) (\d+)/gm);
  const held = [...amounts].reduce((sum, [, amount]) => sum + Number(amount), 0);
  if (held >= bytes) throw new Error(`the new memory limit (${bytes}) is below what it uses (${held})`);
  if (Number(read("memory.memsw.limit_in_bytes")) < bytes)
    writeFileSync(join(cgroup, "memory.memsw.limit_in_bytes"), `${bytes}`);
}

/** The cgroup of one run of a container. One without limits gets none, since joining one takes milliseconds. */
export class Cgroup {
  readonly #paths: CgroupParents;
  readonly #made = new Set<string>();

  constructor({ memory, cpu }: CgroupParents, id: string) {
    this.#paths = { memory: memory && join(memory, `farlet-${id}`), cpu: cpu && join(cpu, `farlet-${id}`) };
  }

  limit(limits: Limits): void {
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

  /** Changes the limits of `processes`. Throws rather than take memory that they hold. */
  async resize(limits: Limits, processes: () => number[]): Promise<void> {
    const { memory } = this.#paths;
    if (memory && this.#made.has(memory) && limits.memoryBytes) makeRoom(memory, limits.memoryBytes);
    const before = this.#made.size;
    this.limit(limits);
    if (this.#made.size === before) return;
    // Their first limit of a kind. A process may start another until it is moved itself, or may have ended.
    for (let round = 0; round < 3; round++) await Promise.allSettled(processes().map((pid) => this.add(pid)));
  }

  get enforcesAll(): boolean {
    return Boolean(this.#paths.memory && this.#paths.cpu);
  }

  /** Those that were made, by where their hierarchies are mounted. */
  get hierarchies(): Map<string, string> {
    if (this.#made.size === 0) return new Map();
    const points = mountsOf("self").flatMap(({ point, type }) => (type.startsWith("cgroup") ? point : []));
    const paths = Array.from(this.#made, (path) => realpathSync(path));
    return new Map(
      paths.flatMap((path) => points.filter((point) => isWithin(point, path)).map((point) => [point, path])),
    );
  }

  /** Whether it is of version 2. */
  get isUnified(): boolean {
    return [...this.#made].some((path) => existsSync(join(path, "cgroup.controllers")));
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
