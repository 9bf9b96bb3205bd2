import { fileSystemOf } from "../mounts.ts";
import { cacheDir } from "../program-cache.ts";

/** Other hosts see one of these only if this host exports it. */
const ownDisks = /^(ext[234]|xfs|btrfs|zfs|f2fs|tmpfs|ramfs|overlay)$/;

/** Why jobs on other hosts may not find the cache. They must see `workDir` in any case, so its file system will do. */
export function whyCacheIsUnshared(workDir: string): string | undefined {
  const cache = cacheDir(process.env);
  const disk = fileSystemOf(cache);
  if (!disk || !ownDisks.test(disk.type) || disk.point === fileSystemOf(workDir)?.point) return undefined;
  return (
    `${cache} lies on a disk of this host (${disk.type} at ${disk.point}), where Slurm's jobs may not find its programs: ` +
    'set FARLET_CACHE_DIR to a folder that compute nodes see too, and run "farlet setup"'
  );
}
