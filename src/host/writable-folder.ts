import { accessSync, constants, existsSync, statfsSync } from "node:fs";
import { dirname } from "node:path";
import { whyUnmounted } from "./mounts.ts";

const leastMebibytes = 16;
const leastInodes = 100;

/** Throws unless this user can write to the folder, or make it, and its disk has room. `key` is what names it. */
export function requireWritable(folder: string, key: string): string {
  const unmounted = whyUnmounted(folder, key);
  if (unmounted) throw new Error(unmounted);
  let existing = folder;
  while (!existsSync(existing)) existing = dirname(existing);
  try {
    accessSync(existing, constants.W_OK | constants.X_OK);
  } catch {
    throw new Error(
      existing === folder
        ? `this user cannot write to ${folder}: change its owner, or ${key}`
        : `${folder} does not exist, and this user cannot make it in ${existing}: have it made, or change ${key}`,
    );
  }
  const { bavail, bsize, files, ffree } = statfsSync(existing);
  const free = Math.floor((bavail * bsize) / 2 ** 20);
  if (free < leastMebibytes)
    throw new Error(`the disk of ${existing} has ${free} MiB free: make room, or change ${key}`);
  // Some file systems count no inodes at all.
  if (files > 0 && ffree < leastInodes)
    throw new Error(`the disk of ${existing} has ${ffree} inodes free: remove files, or change ${key}`);
  return `${folder} ${existing === folder ? "is writable" : "can be made"}, with ${free} MiB free`;
}
