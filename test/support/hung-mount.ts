// A FUSE mount that hangs for real: its daemon is stopped, and the kernel holds every call. Mounting needs root.

import { execFileSync } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { debianPackage } from "../../src/dev/programs/debian.ts";
import { spawnGuarded } from "../../src/host/guarded-process.ts";
import { mountsOf } from "../../src/host/mounts.ts";
import { cacheDir } from "../../src/host/program-cache.ts";
import { temporaryDir } from "./cluster.ts";
import { eventually } from "./eventually.ts";
import { canMount } from "./small-disk.ts";

export const canHang = canMount && existsSync("/dev/fuse");

/** The daemon dies with this process, which frees whatever waits for it. Never touch `path` here while it hangs. */
export async function hangingMount() {
  const unpacked = await debianPackage(cacheDir(process.env), "bindfs", { withLibraries: true });
  const libraries = ["lib", "usr/lib"]
    .map((name) => join(unpacked, name))
    .flatMap((folder) => (existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : []));
  const [source, path] = [temporaryDir(), temporaryDir()];
  // Without caches, as on a network file system whose client must ask its server.
  const args = ["-f", "-o", "attr_timeout=0,entry_timeout=0", source, path];
  const env = { LD_LIBRARY_PATH: libraries.join(":") };
  const daemon = spawnGuarded(join(unpacked, "usr/bin/bindfs"), args, { env, output: 2 });
  await eventually(() => mountsOf("self").map(({ point }) => point)).toContain(path);
  return {
    path,
    /** The same files, which can be read at any time. */
    source,
    hang: () => daemon.kill("SIGSTOP"),
    thaw: () => daemon.kill("SIGCONT"),
    async unmount(this: void) {
      daemon.kill("SIGKILL");
      await daemon.ended;
      execFileSync("umount", ["--lazy", "--no-canonicalize", path]);
    },
  };
}
