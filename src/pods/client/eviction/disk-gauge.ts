import type { QuotaProbe } from "../../../site/files.ts";
import type { Site } from "../../../site/site.ts";
import type { Observations } from "./pressure.ts";

const quotaProbeEveryMs = 30_000;

/** Reads what this user may still put on a folder's file system. Gives nothing while the folder is out of reach. */
export function diskGauge(site: Site, folder: string): () => Promise<Observations> {
  let last: QuotaProbe = { gotInode: true, overQuota: false };
  let probeAt = 0;
  async function observe(): Promise<Observations> {
    const { bavail, blocks, bsize, ffree, files } = await site.diskFigures(folder);
    if ((ffree === 0 && files > 0) || last.overQuota || performance.now() >= probeAt) {
      probeAt = performance.now() + quotaProbeEveryMs;
      last = await site.probeQuota(folder);
    }
    // A file system that has no such limit gives zeros, as btrfs does for inodes. CephFS may count only those in use.
    const hasInodeLimit = files > 0 && (ffree > 0 || !last.gotInode);
    const seen: Observations = {
      ...(blocks > 0 && { "nodefs.available": { available: bavail * bsize, capacity: blocks * bsize } }),
      ...(hasInodeLimit && { "nodefs.inodesFree": { available: ffree, capacity: files } }),
    };
    const limited = last.overQuota && seen[last.gotInode ? "nodefs.available" : "nodefs.inodesFree"];
    if (limited) Object.assign(limited, { available: 0, overQuota: true });
    return seen;
  }
  return () => observe().catch(() => ({}));
}
