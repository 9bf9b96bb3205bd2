import { chmodSync, mkdirSync, realpathSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { onAbort } from "../../../../async/abort.ts";
import { messageOf } from "../../../../data/errors.ts";
import { makeFolder } from "../../../../host/files.ts";
import { Launcher, SystemCallError } from "../../launcher/launcher.ts";
import { AT_FDCWD, MS_PRIVATE, MS_REC } from "../../launcher/linux.ts";
import { runCommand } from "../../launcher/run-command.ts";
import type { MountSource } from "../../volumes/pod-volumes.ts";
import { bind, inert, makeReadOnly } from "./mounts.ts";

/**
 * Where a container sees its stage while it is set up. Apptainer runs the scripts in `env` there, with every
 * capability, so this must hide whatever the image has of that name.
 */
export const stagePath = "/.singularity.d";

export interface Stage {
  /** The unpacked image. */
  image: string;
  sources: MountSource[];
  signal: AbortSignal;
  /** Called with the reason before the root is made by copying the image. */
  copying(this: void, reason: string): void;
}

/** How a kernel or a file system says that it has no overlay for us. Any other failure would befall a copy too. */
const noOverlay = ["EINVAL", "ENODEV", "EPERM", "EACCES", "ENOTSUP"];

/** Ends with the signal, and with the supervisor. */
async function copyImage(folder: string, signal: AbortSignal): Promise<void> {
  const argv = ["cp", "-a", "--reflink=auto", "image/.", "rootfs"];
  const command = { argv, env: new Map([["PATH", "/usr/bin:/bin"]]), cwd: folder, stdin: false, tty: false };
  const copy = await runCommand(await Launcher.start(folder), { folder, root: "" }, command);
  if (signal.aborted) copy.kill();
  const unfollow = onAbort(signal, () => copy.kill());
  copy.stdout.resume();
  const [code, errors = ""] = await Promise.all([copy.exited.finally(unfollow), copy.stderr && text(copy.stderr)]);
  if (code !== 0) throw new Error(`cannot copy the image: ${errors.trim().slice(0, 500) || "it was interrupted"}`);
}

/**
 * Apptainer's own overlay cannot remove a folder of the image without root; one with `userxattr` can. Where the kernel
 * or the file system has none, as before Linux 5.11 or on NFS, the container gets a copy of the image.
 */
async function mountRoot(launcher: Launcher, folder: string, { image, signal, copying }: Stage): Promise<void> {
  for (const name of ["rootfs", "upper", "work"]) mkdirSync(join(folder, name));
  chmodSync(join(folder, "upper"), 0o755);
  // Relative names, because these options cannot hold a comma or a colon.
  symlinkSync(image, join(folder, "image"));
  const options = "lowerdir=image,upperdir=upper,workdir=work,userxattr";
  // Unmounting would otherwise flush the whole file system, for a root that is thrown away.
  const refusal = await launcher.call("mount", "overlay", "rootfs", "overlay", 0, `${options},volatile`).then(
    () => undefined,
    (error: unknown) => {
      if (error instanceof SystemCallError && noOverlay.includes(error.code)) return error;
      throw new Error(`cannot mount the image ${image}: ${messageOf(error)}`, { cause: error });
    },
  );
  if (!refusal) {
    // The kernel closes these to their owner too, whose `rm -r` of what a crash has left would fail.
    for (const path of ["", "incompat", "incompat/volatile"]) chmodSync(join(folder, "work/work", path), 0o700);
  } else {
    copying(`the kernel, or the file system of ${dirname(folder)}, gives no overlay (${refusal.message})`);
    await copyImage(folder, signal);
  }
  for (const name of ["proc", "sys", "dev", stagePath]) {
    // A link here would move what is mounted on it to where a volume can cover it.
    await launcher.attempt("unlinkat", AT_FDCWD, join("rootfs", name));
    await launcher.attempt("mkdirat", AT_FDCWD, join("rootfs", name), 0o755);
  }
}

/** Mounts a container's root at `rootfs` and its volumes at `stage/N`, in `folder`, among the launcher's private mounts. */
export async function prepareStage(launcher: Launcher, folder: string, stage: Stage): Promise<void> {
  await launcher.call("umask", 0o022);
  await launcher.call("chdir", folder);
  await mountRoot(launcher, folder, stage);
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
}
