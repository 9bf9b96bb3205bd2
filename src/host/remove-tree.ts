import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { chmod, readdir, rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { errorCode } from "../data/errors.ts";
import { systemPath } from "./run-to-end.ts";
import { asOwner, runAsOwner, subordinateIds } from "./subordinate-ids.ts";

function removal(path: string): string[] {
  return ["rm", "-rf", "--one-file-system", "--", resolve(path)];
}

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
    if (ids) await runAsOwner(ids, removal(path.toString())).catch(() => {});
    // The failed removal may still be at work, so entries can vanish under us; the last one tells.
    await makeRemovable(path.toString()).catch(() => {});
    await remove();
  }
}

/** For a process that may not live to wait. */
export function removeTreeNow(path: string): void {
  try {
    rmSync(path, { recursive: true, force: true });
  } catch (error) {
    const ids = subordinateIds();
    if (!ids) throw error;
    const [program = "", ...args] = asOwner(ids, removal(path));
    execFileSync(program, args, { env: { PATH: systemPath }, stdio: "ignore", timeout: 10_000 });
  }
}
