import { readlinkSync } from "node:fs";
import { mountsOf } from "../../../../host/mounts.ts";
import type { Launcher } from "../../launcher/launcher.ts";
import {
  AT_FDCWD,
  MS_BIND,
  MS_NODEV,
  MS_NOEXEC,
  MS_NOSUID,
  MS_RDONLY,
  MS_REC,
  MS_REMOUNT,
  O_CLOEXEC,
  O_PATH,
  S_IFREG,
} from "../../launcher/linux.ts";
import { mostLinks, segments } from "../../volumes/paths.ts";

/** The flags of a mount that gives no privilege, device or program. */
export const inert = MS_NOSUID | MS_NODEV | MS_NOEXEC;

/** A user namespace may not drop these from a mount that it inherited. */
const keptFlags: Record<string, number> = { nosuid: MS_NOSUID, nodev: MS_NODEV, noexec: MS_NOEXEC };

export async function bind(launcher: Launcher, source: string, target: string): Promise<void> {
  await launcher.call("mount", source, target, 0, MS_BIND | MS_REC);
}

/** The writable mounts that the launcher sees, by mount point. Of two at one point, the upper counts. */
function writableMounts(launcher: Launcher): Map<string, number> {
  const mounts = new Map<string, number>();
  for (const { point, options } of mountsOf(launcher.pid)) {
    const flags = options.reduce((all, option) => all | (keptFlags[option] ?? 0), 0);
    if (options[0] === "rw") mounts.set(point, flags);
    else mounts.delete(point);
  }
  return mounts;
}

/** Makes the mount at `path` read-only, with those below it unless it is the root. `path` holds no symlink. */
export async function makeReadOnly(launcher: Launcher, path: string): Promise<void> {
  for (const [point, flags] of writableMounts(launcher)) {
    const remount = ["mount", 0, point, 0, MS_REMOUNT | MS_BIND | MS_RDONLY | flags] as const;
    if (point === path) await launcher.call(...remount);
    // One that is hidden under another, or in a folder that we may not enter, is out of the container's reach too.
    else if (point.startsWith(`${path}/`)) await launcher.attempt(...remount);
  }
}

/** Has the launcher open a path. `work` gets the names by which it and the supervisor reach that very file. */
export async function withOpened<T>(
  launcher: Launcher,
  path: string,
  work: (names: { inside: string; outside: string }) => T | Promise<T>,
): Promise<T> {
  const fd = await launcher.call("openat", AT_FDCWD, path, O_PATH | O_CLOEXEC);
  try {
    return await work({ inside: `/proc/self/fd/${fd}`, outside: `/proc/${launcher.pid}/fd/${fd}` });
  } finally {
    // A workingDir under /proc/self/fd could otherwise lead through it, to what a later mount has covered.
    await launcher.call("close", fd);
  }
}

/**
 * Makes a folder or an empty file with its parents, and what links on the way point to. The launcher resolves each
 * path, so no link leads out of its root. What cannot be made shows when it is used.
 */
export async function makePath(launcher: Launcher, path: string, isDirectory: boolean): Promise<void> {
  const names = segments(path);
  let folder = "/";
  for (let links = 0, name = names.shift(); name !== undefined && links <= mostLinks; name = names.shift()) {
    const made =
      isDirectory || names.length > 0
        ? await launcher.attempt("mkdirat", AT_FDCWD, folder + name, 0o755)
        : await launcher.attempt("mknodat", AT_FDCWD, folder + name, S_IFREG | 0o644);
    const target = made ? undefined : await linkTarget(launcher, folder, name);
    if (target === undefined) folder += `${name}/`;
    else {
      links++;
      names.unshift(...segments(target));
      if (target.startsWith("/")) folder = "/";
    }
  }
}

function linkTarget(launcher: Launcher, folder: string, name: string): Promise<string | undefined> {
  return withOpened(launcher, folder, ({ outside }) => readlinkSync(`${outside}/${name}`)).catch(() => undefined);
}
