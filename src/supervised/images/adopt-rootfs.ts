import { chmod, lchown, lstat, readdir, readlink, rm } from "node:fs/promises";
import { join } from "node:path";

const apptainerLinks = [".exec", ".run", ".shell", ".test", "environment", "singularity"];
const slash = Buffer.from("/");
const atOnce = 16;

/**
 * Makes an unpacked image the same whoever unpacked it, and gives the bytes that it takes on disk. Follows no symlink.
 * Root gets the image's owners and devices from Apptainer, but a container has only one user, and must have no devices.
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

  /** Gives the mode of a folder. Paths are bytes, since a name need not be UTF-8. */
  async function adopt(path: Buffer): Promise<number | undefined> {
    const stats = await lstat(path);
    if (stats.isBlockDevice() || stats.isCharacterDevice()) {
      await rm(path);
      return undefined;
    }
    const mode = stats.mode & 0o7777;
    if (uid === 0 && (stats.uid !== uid || stats.gid !== gid)) {
      await lchown(path, uid, gid);
      // A change of owner clears the set-id bits.
      if (mode & 0o6000 && !stats.isSymbolicLink()) await chmod(path, mode);
    }
    if (!linked.has(stats.ino)) bytes += stats.blocks * 512;
    if (stats.isFile() && stats.nlink > 1) linked.add(stats.ino);
    return stats.isDirectory() ? mode : undefined;
  }

  async function walk(folder: Buffer, mode: number | undefined): Promise<void> {
    if (mode === undefined) return;
    const closed = (mode & 0o500) !== 0o500;
    if (closed) await chmod(folder, mode | 0o500);
    const paths = (await readdir(folder, "buffer")).map((name) => Buffer.concat([folder, slash, name]));
    for (let from = 0; from < paths.length; from += atOnce) {
      signal.throwIfAborted();
      const batch = paths.slice(from, from + atOnce);
      const modes = await Promise.all(batch.map(adopt));
      for (const [index, path] of batch.entries()) await walk(path, modes[index]);
    }
    if (closed) await chmod(folder, mode);
  }

  const root = Buffer.from(rootfs);
  await walk(root, await adopt(root));
  return bytes;
}
