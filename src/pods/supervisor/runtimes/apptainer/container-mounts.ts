import { existsSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { messageOf } from "../../../../data/errors.ts";
import type { Launcher } from "../../launcher/launcher.ts";
import { AT_FDCWD, AT_REMOVEDIR, MNT_DETACH } from "../../launcher/linux.ts";
import { StartError } from "../../runtime.ts";
import { isWithin } from "../../volumes/paths.ts";
import type { MountSource } from "../../volumes/pod-volumes.ts";
import { maskSys, protectProc, showOwnCgroups } from "./kernel-files.ts";
import { bind, makePath, makeReadOnly, withOpened } from "./mounts.ts";
import { stagePath } from "./stage.ts";

export interface Mount extends MountSource {
  /** One of ours, such as /etc/hosts, which gives way where the pod has mounted something that leaves no room for it. */
  builtIn?: boolean;
}

export interface ContainerSetup {
  /** As on the stage: parents before children. */
  mounts: Mount[];
  hostname: string;
  workingDir: string;
  readOnlyRoot: boolean;
  imageVolumes: readonly string[];
  /** Its own, by where their hierarchies are mounted. */
  cgroups: ReadonlyMap<string, string>;
}

const maxAccountFileBytes = 1024 * 1024;

/** The launcher of every later exec is found through /proc, so a pod must not be able to put its own files there. */
function mountAt(launcher: Launcher, source: string, target: string): Promise<void> {
  return withOpened(launcher, target, ({ inside, outside }) => {
    const point = readlinkSync(outside);
    if (point === "/" || isWithin("/proc", point) || isWithin(stagePath, point))
      throw new Error(`no volume may cover ${point}`);
    return bind(launcher, source, inside);
  });
}

/** Finishes a container from the inside, where paths mean what they do to the container, and takes the stage away. */
export async function finishContainerMounts(
  launcher: Launcher,
  { mounts, hostname, workingDir, readOnlyRoot, imageVolumes, cgroups }: ContainerSetup,
): Promise<void> {
  await launcher.call("sethostname", hostname, Buffer.byteLength(hostname));
  // A site's apptainer.conf may leave it out.
  if (existsSync(`/proc/${launcher.pid}/root/sys/fs`)) {
    if (cgroups.size > 0) await showOwnCgroups(launcher, cgroups);
    await maskSys(launcher);
  }
  await protectProc(launcher);
  await makePath(launcher, "/dev/mqueue", true);
  await bind(launcher, `${stagePath}/mqueue`, "/dev/mqueue");
  // A mount of its own stays writable in a root that is not. The pod's volumes come later, and so none is ever hidden.
  for (const path of imageVolumes) {
    await makePath(launcher, path, true);
    if (readOnlyRoot) await mountAt(launcher, path, path).catch(() => {});
  }
  for (const [index, { target, isDirectory, builtIn }] of mounts.entries()) {
    await makePath(launcher, target, isDirectory);
    await mountAt(launcher, `${stagePath}/${index}`, target).catch((error: unknown) => {
      if (!builtIn) throw new StartError(`cannot mount at "${target}": ${messageOf(error)}`);
    });
  }
  await launcher.call("umount2", stagePath, MNT_DETACH);
  await launcher.attempt("unlinkat", AT_FDCWD, stagePath, AT_REMOVEDIR);
  await makePath(launcher, workingDir, true);
  // When farlet runs as root, a container could otherwise change the host, and its own cgroups.
  await makeReadOnly(launcher, "/sys");
  if (readOnlyRoot) await makeReadOnly(launcher, "/");
}

/** A small regular file of the container, or nothing. */
export function readInside(launcher: Launcher, path: string): Promise<string> {
  return withOpened(launcher, path, ({ outside }) => {
    const stats = statSync(outside);
    return stats.isFile() && stats.size > 0 && stats.size <= maxAccountFileBytes ? readFileSync(outside, "utf8") : "";
  }).catch(() => "");
}
