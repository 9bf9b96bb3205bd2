import { chmod, readdir, rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { errorCode } from "../data/errors.ts";
import { runAsOwner, subordinateIds } from "./subordinate-ids.ts";

async function makeRemovable(folder: string): Promise<void> {
  await chmod(folder, 0o700);
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (entry.isDirectory()) await makeRemovable(join(folder, entry.name));
  }
}

/** Removes a folder, also where a pod has left folders in it that are closed, or another user's. Follows no links. */
export async function removeTree(path: string | Buffer): Promise<void> {
  const remove = (): Promise<void> => rm(path, { recursive: true, force: true, maxRetries: 2 });
  try {
    await remove();
  } catch (error) {
    if (!["EACCES", "EPERM", "ENOTEMPTY"].includes(errorCode(error) ?? "")) throw error;
    const ids = subordinateIds();
    if (ids) await runAsOwner(ids, ["rm", "-rf", "--one-file-system", "--", resolve(path.toString())]).catch(() => {});
    // The failed removal may still be at work, so entries can vanish under us; the last one tells.
    await makeRemovable(path.toString()).catch(() => {});
    await remove();
  }
}
