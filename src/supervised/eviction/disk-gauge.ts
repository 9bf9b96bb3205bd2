import { open, rm, statfs } from "node:fs/promises";
import { constants } from "node:os";
import { join } from "node:path";
import type { Observations } from "./pressure.ts";

const quotaProbeEveryMs = 30_000;

/** Node.js 20 has no name for this error. */
function isOverQuota(error: unknown): boolean {
  return (error as NodeJS.ErrnoException).errno === -constants.errno.EDQUOT;
}

/** A user's quota shows in no figure that all file systems give, but it does in a write. */
async function exhaustedQuota(folder: string): Promise<"nodefs.available" | "nodefs.inodesFree" | undefined> {
  const path = join(folder, "quota-probe");
  let signal: "nodefs.available" | "nodefs.inodesFree" = "nodefs.inodesFree";
  try {
    const file = await open(path, "w", 0o600);
    signal = "nodefs.available";
    await file.writeFile(Buffer.alloc(4096, 1)).finally(() => file.close());
    return undefined;
  } catch (error) {
    return isOverQuota(error) ? signal : undefined;
  } finally {
    await rm(path, { force: true }).catch(() => {});
  }
}

/** Reads what this user may still put on a folder's file system. Gives nothing while the folder is out of reach. */
export function diskGauge(folder: string): () => Promise<Observations> {
  let exhausted: Awaited<ReturnType<typeof exhaustedQuota>>;
  let probeAt = 0;
  return async () => {
    const stats = await statfs(folder).catch(() => undefined);
    if (!stats) return {};
    const { bavail, blocks, bsize, ffree, files } = stats;
    if (exhausted !== undefined || performance.now() >= probeAt) {
      probeAt = performance.now() + quotaProbeEveryMs;
      exhausted = await exhaustedQuota(folder);
    }
    // A file system that has no such limit, as btrfs has none on inodes, gives zeros.
    const seen: Observations = {
      ...(blocks > 0 && { "nodefs.available": { available: bavail * bsize, capacity: blocks * bsize } }),
      ...(files > 0 && { "nodefs.inodesFree": { available: ffree, capacity: files } }),
    };
    const limited = exhausted && seen[exhausted];
    if (limited) Object.assign(limited, { available: 0, overQuota: true });
    return seen;
  };
}
