import { mkdirSync, realpathSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { makeFolder } from "../../../../host/files.ts";
import type { Launcher } from "../../launcher/launcher.ts";
import { AT_FDCWD, MS_PRIVATE, MS_REC } from "../../launcher/linux.ts";
import type { MountSource } from "../../volumes/pod-volumes.ts";
import { bind, inert, makeReadOnly } from "./mounts.ts";
import { mountRoot, type Root } from "./root/mount-root.ts";

/**
 * Where a container sees its stage while it is set up. Apptainer runs the scripts in `env` there, with every
 * capability, so this must hide whatever the image has of that name.
 */
export const stagePath = "/.singularity.d";

export interface Stage extends Root {
  sources: MountSource[];
}

/**
 * Mounts a container's root at `rootfs` and its volumes at `stage/N`, in `folder`, among the launcher's private mounts.
 * Tells whether the root's files have the image's owners.
 */
export async function prepareStage(launcher: Launcher, folder: string, stage: Stage): Promise<boolean> {
  await launcher.call("umask", 0o022);
  await launcher.call("chdir", folder);
  const hasOwners = await mountRoot(launcher, folder, stage);
  for (const name of ["proc", "sys", "dev", stagePath]) {
    // A link here would move what is mounted on it to where a volume can cover it.
    await launcher.attempt("unlinkat", AT_FDCWD, join("rootfs", name));
    await launcher.attempt("mkdirat", AT_FDCWD, join("rootfs", name), 0o755);
  }
  makeFolder(folder, join(folder, "stage", "env"));
  // Only the owner of the pod's IPC namespace may mount its queues. A kernel may have none.
  mkdirSync(join(folder, "stage", "mqueue"));
  await launcher.attempt("mount", "mqueue", "stage/mqueue", "mqueue", inert);
  for (const [index, source] of stage.sources.entries()) {
    const point = join(realpathSync(folder), "stage", `${index}`);
    if (source.isDirectory) mkdirSync(point);
    else writeFileSync(point, "");
    await bind(launcher, source.path, point);
    // What the host mounts there later would arrive writable.
    await launcher.call("mount", 0, point, 0, MS_REC | MS_PRIVATE);
    // Another container of the pod may have put a link in its place since it was looked up.
    const { dev, ino } = statSync(`/proc/${launcher.pid}/root${point}`, { bigint: true });
    if (dev !== source.dev || ino !== source.ino)
      throw new Error(`the source of ${source.target} changed while it was mounted`);
    if (source.readOnly) await makeReadOnly(launcher, point);
  }
  return hasOwners;
}
