import { chmod, lchown, lstat, readdir, readlink, rm } from "node:fs/promises";
import { join } from "node:path";

const apptainerLinks = [".exec", ".run", ".shell", ".test", "environment", "singularity"];
const slash = Buffer.from("/");
const atOnce = 16;
/** They would let whoever reaches the cache become farlet's user. */
const setIdBits = 0o6000;

/**
 * Makes an unpacked image the same whoever unpacked it, and gives the bytes that it takes on disk. Follows no symlink.
 * Root gets the image's owners and devices from Apptainer, but a container has only one user, and must have no devices.
 * The owner gets to read everything and to empty every folder, since a file server ignores a container's capabilities.
 */
export async function adoptRootfs(rootfs: string, signal: AbortSignal): Promise<number> {
  for (const name of apptainerLinks) {
    // An image that was made from a sandbox has them, and they now lead nowhere.
    const target = await readlink(join(rootfs, name)).catch(() => "");
    if (/^\/?\.singularity\.d\//.test(target)) await rm(join(rootfs, name));
  }
  const [uid, gid] = [process.geteuid?.() ?? 0, process.getegid?.() ?? 0];
  const linked = new Set<number>();
  let bytes = 0;

  /** Tells whether it is a folder. Paths are bytes, since a name need not be UTF-8. */
  async function adopt(path: Buffer): Promise<boolean> {
    const stats = await lstat(path);
    if (stats.isBlockDevice() || stats.isCharacterDevice()) {
      await rm(path);
      return false;
    }
    // Some file systems count the blocks of a new file only later.
    if (!linked.has(stats.ino)) bytes += Math.max(stats.blocks * 512, stats.size);
    if (stats.isFile() && stats.nlink > 1) linked.add(stats.ino);
    if (uid === 0 && (stats.uid !== uid || stats.gid !== gid)) await lchown(path, uid, gid);
    const mode = stats.mode & 0o7777;
    const wanted = stats.isDirectory() ? mode | 0o700 : (mode | 0o400) & ~setIdBits;
    if (wanted !== mode && !stats.isSymbolicLink()) await chmod(path, wanted);
    return stats.isDirectory();
  }

  async function walk(folder: Buffer): Promise<void> {
    const paths = (await readdir(folder, "buffer")).map((name) => Buffer.concat([folder, slash, name]));
    for (let from = 0; from < paths.length; from += atOnce) {
      signal.throwIfAborted();
      const batch = paths.slice(from, from + atOnce);
      const isFolder = await Promise.all(batch.map(adopt));
      for (const path of batch.filter((_, index) => isFolder[index])) await walk(path);
    }
  }

  await adopt(Buffer.from(rootfs));
  await walk(Buffer.from(rootfs));
  return bytes;
}
