import { statSync, type Stats } from "node:fs";
import { dirname } from "node:path";
import { ignoringErrors } from "../../../data/errors.ts";
import { podFolder } from "../../protocol/pod-folder.ts";

const checkEveryMs = 2000;

function look(path: string): Stats | undefined {
  return ignoringErrors(() => statSync(path));
}

/**
 * Only proof counts: a folder whose file system is unmounted or stale, or that was moved, may come back. `held` is the
 * folder as this process holds it open, which another host's removal shows only as a stale handle.
 */
export function wasRemoved(path: string, device: number, held: Stats | undefined): boolean {
  if (held) return held.nlink === 0;
  try {
    let nearest = path;
    while (!statSync(nearest, { throwIfNoEntry: false })) nearest = dirname(nearest);
    return nearest !== path && statSync(nearest).dev === device;
  } catch {
    return false;
  }
}

/**
 * Follows the pod's folder, which is the working directory. Once it was removed nobody could find this pod again, so
 * the supervisor exits and its guard ends the containers. `remounted` is called when it is back as another mount.
 */
export function followFolder(path: string, remounted?: () => Promise<void>): void {
  let device = statSync(".").dev;
  const check = async (): Promise<void> => {
    if (wasRemoved(path, device, look("."))) process.exit(1);
    const found = look(path);
    // What lies beneath a mount point is not the pod's folder, whatever its name.
    if (!found || found.dev === device || !look(podFolder(path).status)) return;
    process.chdir(path);
    await remounted?.();
    device = found.dev;
  };
  // The next check tries again.
  setInterval(() => void check().catch(() => {}), checkEveryMs);
}
