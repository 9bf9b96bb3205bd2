import { open, rm, statfs } from "node:fs/promises";
import { constants } from "node:os";
import { join } from "node:path";
import type { Observations } from "./pressure.ts";

const quotaProbeEveryMs = 30_000;

/** Node.js 20 has no name for this error. */
function isOverQuota(error: unknown): boolean {
  return (error as NodeJS.ErrnoException).errno === -constants.errno.EDQUOT;
}

interface Probe {
  /** It was given an inode. */
  made: boolean;
  /** What the user's quota has run out of. */
  exhausted?: "nodefs.available" | "nodefs.inodesFree";
}

/** A user's quota shows in no figure that all file systems give, but it does in a write. */
async function probe(folder: string): Promise<Probe> {
  const path = join(folder, "quota-probe");
  let made = false;
  try {
    const file = await open(path, "w", 0o600);
    made = true;
    await file.writeFile(Buffer.alloc(4096, 1)).finally(() => file.close());
    return { made };
  } catch (error) {
    return isOverQuota(error) ? { made, exhausted: made ? "nodefs.available" : "nodefs.inodesFree" } : { made };
  } finally {
    await rm(path, { force: true }).catch(() => {});
  }
}

/** Reads what this user may still put on a folder's file system. Gives nothing while the folder is out of reach. */
export function diskGauge(folder: string): () => Promise<Observations> {
  let last: Probe = { made: true };
  let probeAt = 0;
  return async () => {
    const stats = await statfs(folder).catch(() => undefined);
    if (!stats) return {};
    const { bavail, blocks, bsize, ffree, files } = stats;
    if ((ffree === 0 && files > 0) || last.exhausted !== undefined || performance.now() >= probeAt) {
      probeAt = performance.now() + quotaProbeEveryMs;
      last = await probe(folder);
    }
    // A file system that has no such limit gives zeros, as btrfs does for inodes. CephFS may count only those in use.
    const hasInodeLimit = files > 0 && (ffree > 0 || !last.made);
    const seen: Observations = {
      ...(blocks > 0 && { "nodefs.available": { available: bavail * bsize, capacity: blocks * bsize } }),
      ...(hasInodeLimit && { "nodefs.inodesFree": { available: ffree, capacity: files } }),
    };
    const limited = last.exhausted && seen[last.exhausted];
    if (limited) Object.assign(limited, { available: 0, overQuota: true });
    return seen;
  };
}
