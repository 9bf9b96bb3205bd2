/** Puts an image together as one tree, for where no overlay can be had. */

import { chmod, lstat, lutimes, readdir, rename } from "node:fs/promises";
import { readVersioned } from "../../host/files.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { unpackSquashfs, type Squashfs, type Unpacking } from "../../host/squashfs.ts";
import { quote, within } from "./layer-plan.ts";
import type { Mask, MaskFile } from "./mask.ts";

const slash = Buffer.from("/");

export function readMask(path: string | undefined): Mask {
  const mask = path === undefined ? [] : readVersioned<MaskFile>(path, 1)?.mask;
  if (!mask) throw new Error(`${path} has gone from the image cache`);
  return mask;
}

/** Paths are bytes, since a name need not be UTF-8. */
async function entriesOf(folder: Buffer): Promise<Buffer[]> {
  return (await readdir(folder, "buffer")).map((name) => Buffer.concat([slash, name]));
}

/** The owner gets to read everything and to empty every folder, since a file server ignores a container's capabilities. */
async function openUp(path: Buffer, signal: AbortSignal): Promise<void> {
  signal.throwIfAborted();
  const stats = await lstat(path);
  const wanted = stats.isDirectory() ? 0o700 : 0o400;
  if ((stats.mode & wanted) !== wanted) await chmod(path, stats.mode | wanted);
  if (stats.isDirectory())
    for (const entry of await entriesOf(path)) await openUp(Buffer.concat([path, entry]), signal);
}

/** Follows no symlink, and leaves only folders in `upper`. */
export async function moveOver(upper: Buffer, lower: Buffer): Promise<void> {
  const [from, to] = await Promise.all([lstat(upper), lstat(lower).catch(() => undefined)]);
  if (!from.isDirectory() || !to?.isDirectory()) {
    if (to) await removeTree(lower);
    return rename(upper, lower);
  }
  for (const entry of await entriesOf(upper))
    await moveOver(Buffer.concat([upper, entry]), Buffer.concat([lower, entry]));
  await chmod(lower, from.mode);
  await lutimes(lower, from.atime, from.mtime);
}

/** Fills `target`, and uses the name beside it that ends in `.layer`. All that it holds is the account's. */
export async function flatten(
  { layers, mask }: { layers: readonly Squashfs[]; mask?: string },
  target: string,
  { unsquashfs, signal }: Unpacking,
): Promise<void> {
  const scratch = `${target}.layer`;
  for (const layer of layers) {
    await unpackSquashfs(layer, scratch, { unsquashfs, signal });
    await openUp(Buffer.from(scratch), signal);
    await moveOver(Buffer.from(scratch), Buffer.from(target));
    await removeTree(scratch);
  }
  for (const [name, folder] of readMask(mask)) {
    const path = within(target, name);
    if (!folder) await removeTree(path);
    // Each parent has an entry before it, so no later path leads through a symlink.
    else if ((await lstat(path)).isDirectory()) await chmod(path, folder.mode | 0o700);
    else throw new Error(`${quote(name)} is no folder of the image`);
  }
}
