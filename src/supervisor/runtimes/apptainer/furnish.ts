import { readFileSync, statSync } from "node:fs";
import { messageOf } from "../../../kube/log.ts";
import type { Launcher } from "../../launcher/launcher.ts";
import { AT_FDCWD, AT_REMOVEDIR, MNT_DETACH, O_CLOEXEC, O_PATH } from "../../launcher/linux.ts";
import type { MountSource } from "../../volumes/pod-volumes.ts";
import { StartError } from "../runtime.ts";
import { protectKernelFiles } from "./confinement.ts";
import { bind, makePath, makeReadOnly } from "./mounts.ts";
import { stagePath } from "./stage.ts";

export interface Mount extends MountSource {
  /** One of ours, such as /etc/hosts, which gives way where the pod has mounted something that leaves no room for it. */
  builtIn?: boolean;
}

export interface Furnishing {
  /** As on the stage: parents before children. */
  mounts: Mount[];
  hostname: string;
  workingDir: string;
  readOnlyRoot: boolean;
}

const maxAccountFileBytes = 1024 * 1024;

/** Finishes a container from the inside, where paths mean what they do to the container, and takes the stage away. */
export async function furnish(
  launcher: Launcher,
  { mounts, hostname, workingDir, readOnlyRoot }: Furnishing,
): Promise<void> {
  await launcher.call("sethostname", hostname, Buffer.byteLength(hostname));
  // /var/run is often a link to it, and the token is mounted below that.
  await makePath(launcher, "/run", true);
  for (const [index, { target, isDirectory, builtIn }] of mounts.entries()) {
    // An image's /etc/resolv.conf is often a link to nothing. Anything but the image's own /etc is left alone.
    const inImage = !mounts.some((other) => target.startsWith(`${other.target}/`));
    if (builtIn && inImage && target.startsWith("/etc/")) await launcher.attempt("unlinkat", AT_FDCWD, target);
    await makePath(launcher, target, isDirectory);
    await bind(launcher, `${stagePath}/${index}`, target).catch((error: unknown) => {
      if (!builtIn) throw new StartError(`cannot mount at "${target}": ${messageOf(error)}`);
    });
  }
  await launcher.call("umount2", stagePath, MNT_DETACH);
  await launcher.attempt("unlinkat", AT_FDCWD, stagePath, AT_REMOVEDIR);
  await makePath(launcher, workingDir, true);
  await protectKernelFiles(launcher);
  if (readOnlyRoot) await makeReadOnly(launcher, "/");
}

/** A small regular file of the container, or nothing. */
export async function readInside(launcher: Launcher, path: string): Promise<string> {
  try {
    const opened = `/proc/${launcher.pid}/fd/${await launcher.call("openat", AT_FDCWD, path, O_PATH | O_CLOEXEC)}`;
    const stats = statSync(opened);
    return stats.isFile() && stats.size > 0 && stats.size <= maxAccountFileBytes ? readFileSync(opened, "utf8") : "";
  } catch {
    return "";
  }
}
