import { readFileSync } from "node:fs";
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
  S_IFREG,
} from "../../launcher/linux.ts";

/** A user namespace may not drop these from a mount that it inherited. */
const keptFlags: Record<string, number> = { nosuid: MS_NOSUID, nodev: MS_NODEV, noexec: MS_NOEXEC };

export async function bind(launcher: Launcher, source: string, target: string): Promise<void> {
  await launcher.call("mount", source, target, 0, MS_BIND | MS_REC);
}

/** The writable mounts that the launcher sees, by mount point. Of two at one point, the upper counts. */
function writableMounts(launcher: Launcher): Map<string, number> {
  const mounts = new Map<string, number>();
  for (const line of readFileSync(`/proc/${launcher.pid}/mountinfo`, "utf8").trimEnd().split("\n")) {
    const [, , , , escaped = "", options = ""] = line.split(" ");
    const path = escaped.replace(/\\(\d{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
    const flags = options.split(",").reduce((all, option) => all | (keptFlags[option] ?? 0), 0);
    if (options.startsWith("rw")) mounts.set(path, flags);
    else mounts.delete(path);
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

/** Makes a folder or an empty file with its parents. The launcher resolves the path, so no link leads out of its root. */
export async function makePath(launcher: Launcher, path: string, isDirectory: boolean): Promise<void> {
  const segments = path.split("/").filter(Boolean);
  for (let count = 1; count <= segments.length; count++) {
    const part = `/${segments.slice(0, count).join("/")}`;
    if (isDirectory || count < segments.length) await launcher.attempt("mkdirat", AT_FDCWD, part, 0o755);
    else await launcher.attempt("mknodat", AT_FDCWD, part, S_IFREG | 0o644);
  }
}
