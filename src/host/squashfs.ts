import { runToEnd } from "./run-to-end.ts";
import { runAsOwner, type SubordinateIds } from "./subordinate-ids.ts";

/** A SquashFS file system, which may lie within a larger file. */
export interface Squashfs {
  file: string;
  offset?: number;
}

export interface Unpacking {
  /** The program's path. */
  unsquashfs: string;
  /** With them, files keep their owners. Otherwise all are the account's, and none is set-user-ID. */
  ids?: SubordinateIds;
  signal: AbortSignal;
}

/** Makes the folder `target`. It leaves out devices, and an owner for whom there is no id becomes root. */
export async function unpackSquashfs({ file, offset = 0 }: Squashfs, target: string, how: Unpacking): Promise<void> {
  const { unsquashfs, ids, signal } = how;
  const flags = ["-quiet", "-no-progress", "-no-xattrs", "-no-exit-code", "-data-queue", "32", "-frag-queue", "32"];
  // Unless it is root, it leaves the modes of files to the umask.
  const unmasked = ["/bin/sh", "-c", 'umask 0 && exec "$@"', "sh"];
  const argv = [...unmasked, unsquashfs, ...flags, "-offset", `${offset}`, "-dest", target, file];
  const options = { name: "unsquashfs", signal };
  if (ids) await runAsOwner(ids, argv, options);
  // For root it would make devices and keep owners. In a namespace without ids nobody is root.
  else await runToEnd(process.geteuid?.() === 0 ? ["unshare", "--user", ...argv] : argv, options);
}
