import { chmod, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { errorCode } from "../data/errors.ts";

async function makeRemovable(folder: string): Promise<void> {
  await chmod(folder, 0o700);
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (entry.isDirectory()) await makeRemovable(join(folder, entry.name));
  }
}

/** Removes a folder, also where a pod has left folders in it that their owner may not write to. Follows no links. */
export async function removeTree(path: string): Promise<void> {
  const remove = (): Promise<void> => rm(path, { recursive: true, force: true, maxRetries: 2 });
  try {
    await remove();
  } catch (error) {
    if (errorCode(error) !== "EACCES" && errorCode(error) !== "ENOTEMPTY") throw error;
    // The failed removal may still be at work, so entries can vanish under us; the second one tells.
    await makeRemovable(path).catch(() => {});
    await remove();
  }
}
