import { constants, type Stats } from "node:fs";
import { lstat, open, opendir } from "node:fs/promises";
import { errorCode } from "../../../data/errors.ts";
import { runAsOwner, subordinateIds } from "../../../host/subordinate-ids.ts";

export interface DiskUsage {
  bytes: number;
  inodes: number;
}

/** Each level holds two descriptors. */
const deepest = 256;

/** For a folder of which another user of a pod has closed a part. */
async function usageAsOwner(root: string): Promise<DiskUsage | undefined> {
  const ids = subordinateIds();
  if (!ids) return undefined;
  // du fails for a file that goes meanwhile, and counts the rest.
  const argv = ["sh", "-c", 'for unit in -B1 --inodes; do du -sx $unit -- "$0" | cut -f1; done', root];
  const [bytes, inodes] = (await runAsOwner(ids, argv).catch(() => "")).toString().split("\n").map(Number);
  return bytes && inodes ? { bytes, inodes } : undefined;
}

/**
 * What a folder takes of its file system, as `du -x` counts. It makes one call at a time, and opens each folder through
 * the one above, so a link that a container swaps in leads nowhere. What cannot be read is left out, so this is a lower
 * bound. With `changedAfterMs`, so is all that has not changed since.
 */
export async function diskUsage(root: string, changedAfterMs = -Infinity): Promise<DiskUsage> {
  const usage: DiskUsage = { bytes: 0, inodes: 0 };
  const linked = new Set<number>();
  let device: number | undefined;
  let isClosed = false;
  const skip = (error: unknown): void => void (isClosed ||= errorCode(error) === "EACCES");

  function count(stats: Stats): void {
    if (stats.ctimeMs <= changedAfterMs || linked.has(stats.ino)) return;
    if (stats.nlink > 1 && !stats.isDirectory()) linked.add(stats.ino);
    usage.bytes += stats.blocks * 512;
    usage.inodes++;
  }

  async function visit(path: Buffer, depth: number): Promise<void> {
    const stats = await lstat(path);
    if (stats.isDirectory() && stats.dev !== (device ??= stats.dev)) return;
    count(stats);
    if (!stats.isDirectory() || depth === deepest) return;
    const folder = await open(path, constants.O_DIRECTORY | constants.O_NOFOLLOW);
    try {
      const self = `/proc/self/fd/${folder.fd}/`;
      // latin1 keeps every byte of a name.
      for await (const { name } of await opendir(self, { encoding: "latin1" })) {
        await visit(Buffer.from(self + name, "latin1"), depth + 1).catch(skip);
      }
    } finally {
      await folder.close();
    }
  }

  await visit(Buffer.from(root), 0).catch(skip);
  return (isClosed && changedAfterMs === -Infinity && (await usageAsOwner(root))) || usage;
}

/** The wait after a measurement that began then, so that measuring takes a twentieth of the time at most. */
export function restAfter(began: number, shortestMs: number): number {
  return Math.max(shortestMs, (performance.now() - began) * 20);
}
