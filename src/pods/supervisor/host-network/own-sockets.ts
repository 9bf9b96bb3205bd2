/** Which sockets the pod's own processes hold. */

import { readdir, readFile, readlink } from "node:fs/promises";
import { errorCode, ignoringErrors } from "../../../data/errors.ts";
import { statusOf } from "../../../host/process-identity.ts";
import type { TcpSocket } from "./tcp-table.ts";

const read = (path: string): Promise<string> => readFile(path, "latin1").catch(() => "");

export interface PodProcesses {
  /** Those that have left the supervisor's tree. */
  strays(this: void): number[];
  /** It begins a container of another pod that this supervisor runs. */
  isAnothers(this: void, pid: number): boolean;
}

/** Every container and exec descends from the supervisor, and a process namespace keeps its orphans. */
async function* descendants(pid: number, isAnothers: PodProcesses["isAnothers"]): AsyncGenerator<number> {
  for (const thread of await readdir(`/proc/${pid}/task`).catch(() => [])) {
    for (const child of (await read(`/proc/${pid}/task/${thread}/children`)).split(" ").filter(Boolean)) {
      if (isAnothers(Number(child))) continue;
      yield Number(child);
      yield* descendants(Number(child), isAnothers);
    }
  }
}

/** Throws if the kernel does not show them. */
async function* inodesOf(pid: number): AsyncGenerator<number> {
  const gone = (error: unknown): string => {
    if (errorCode(error) === "EACCES") throw error;
    return "";
  };
  const fds = await readdir(`/proc/${pid}/fd`).catch(() => undefined);
  for (const fd of fds ?? []) {
    const link = await readlink(`/proc/${pid}/fd/${fd}`).catch(gone);
    if (link.startsWith("socket:")) yield Number(link.slice("socket:[".length, -1));
  }
  if (fds) return;
  // That folder is closed for a process with a subordinate id. This one is open since Linux 5.14.
  for (const fd of await readdir(`/proc/${pid}/fdinfo`)) {
    const info = await readFile(`/proc/${pid}/fdinfo/${fd}`, "latin1").catch(gone);
    yield Number(/^ino:\s*(\d+)/m.exec(info)?.[1]);
  }
}

/**
 * The inodes of those of `sockets` that are the pod's.
 * Where the kernel hides a process's descriptors, each socket of that process's user counts as the pod's.
 */
export async function ownAmong(
  sockets: readonly TcpSocket[],
  { strays, isAnothers }: PodProcesses,
): Promise<Set<number>> {
  const own = new Set<number>();
  const wanted = new Set(sockets.map(({ inode }) => inode));
  for (const processes of [() => descendants(process.pid, isAnothers), strays]) {
    if (own.size === wanted.size) break;
    for await (const pid of processes()) {
      try {
        for await (const inode of inodesOf(pid)) if (wanted.has(inode) && own.add(inode).size === wanted.size) break;
      } catch (error) {
        const status = errorCode(error) === "EACCES" ? ignoringErrors(() => statusOf(pid)) : undefined;
        // One that is ending has let go of its memory and its descriptors, and is closed to all.
        if (!status || status("VmSize") === "0") continue;
        for (const { uid, inode } of sockets) if (`${uid}` === status("Uid")) own.add(inode);
      }
      if (own.size === wanted.size) break;
    }
  }
  return own;
}
