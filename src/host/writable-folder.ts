import { accessSync, constants, existsSync, statfsSync } from "node:fs";
import { dirname } from "node:path";

const leastMebibytes = 16;

/** Throws unless this user can write to the folder, or make it, and its disk has room. `key` is what names it. */
export function requireWritable(folder: string, key: string): string {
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
  const { bavail, bsize } = statfsSync(existing);
  const free = Math.floor((bavail * bsize) / 2 ** 20);
  if (free < leastMebibytes)
    throw new Error(`the disk of ${existing} has ${free} MiB free: make room, or change ${key}`);
  return `${folder} ${existing === folder ? "is writable" : "can be made"}, with ${free} MiB free`;
}
