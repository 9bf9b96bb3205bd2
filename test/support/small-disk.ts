// A file system of its own, small enough to fill. Mounting needs root.

import { execFileSync } from "node:child_process";
import { appendFileSync, mkdirSync, rmSync, statfsSync } from "node:fs";
import { join } from "node:path";
import { temporaryDir } from "./cluster.ts";

export const canMount = process.geteuid?.() === 0;

export type SmallDisk = ReturnType<typeof smallDisk>;

/** Call `unmount` after whatever uses the disk has ended. */
export function smallDisk({ mebibytes = 64, inodes = 20_000, path = join(temporaryDir(), "disk") } = {}) {
  mkdirSync(path, { recursive: true });
  execFileSync("mount", ["-t", "tmpfs", "-o", `size=${mebibytes}m,nr_inodes=${inodes}`, "tmpfs", path]);
  const filler = join(path, "filler");
  const freeBytes = () => statfsSync(path).bavail * statfsSync(path).bsize;
  return {
    path,
    freeBytes,
    /** Takes all but `leave` bytes, as another user of the disk might. */
    fill(leave = 0) {
      try {
        appendFileSync(filler, Buffer.alloc(Math.max(0, freeBytes() - leave)));
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== "ENOSPC") throw error;
      }
    },
    /** Gives back what `fill` took. */
    free: () => rmSync(filler, { force: true }),
    unmount: () => void execFileSync("umount", ["-l", path]),
  };
}
