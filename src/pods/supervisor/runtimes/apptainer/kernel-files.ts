/** What a container sees of /proc and /sys. */

import { existsSync, readdirSync, readlinkSync, statSync } from "node:fs";
import { join } from "node:path";
import { ignoringErrors } from "../../../../data/errors.ts";
import type { Launcher } from "../../launcher/launcher.ts";
import { AT_FDCWD, MNT_DETACH, MS_MOVE, MS_RDONLY } from "../../launcher/linux.ts";
import { isWithin } from "../../volumes/paths.ts";
import { bind, inert, makeReadOnly } from "./mounts.ts";
import { stagePath } from "./stage.ts";

/** When farlet runs as root, these would let a container change the host. */
const readOnlyInProc = ["sys", "sysrq-trigger", "irq", "bus", "fs"];
/** The kubelet's. */
const maskedInProc = [
  "acpi",
  "asound",
  "interrupts",
  "kcore",
  "keys",
  "latency_stats",
  "sched_debug",
  "scsi",
  "timer_list",
  "timer_stats",
];
const cpus = "/sys/devices/system/cpu";

/** The host has the same files, and is quicker to ask. */
async function mask(launcher: Launcher, path: string): Promise<void> {
  const stats = ignoringErrors(() => statSync(path));
  if (stats?.isDirectory()) await launcher.call("mount", "tmpfs", path, "tmpfs", inert | MS_RDONLY);
  else if (stats) await bind(launcher, "/dev/null", path);
}

export async function protectProc(launcher: Launcher): Promise<void> {
  for (const path of readOnlyInProc.map((name) => `/proc/${name}`).filter((path) => existsSync(path))) {
    await bind(launcher, path, path);
    await makeReadOnly(launcher, path);
  }
  for (const name of maskedInProc) await mask(launcher, `/proc/${name}`);
}

/**
 * For a launcher in the pod's network and in mounts of its own. /sys shows the links of the network in which it was
 * mounted, and programs such as NCCL choose among those. A host that hides a part of its /sys allows no new one.
 */
export async function showOwnLinks(launcher: Launcher, folder: string): Promise<void> {
  const fresh = join(folder, "sys");
  await launcher.attempt("mkdirat", AT_FDCWD, fresh, 0o700);
  if (!(await launcher.attempt("mount", "sysfs", fresh, "sysfs", inert | MS_RDONLY))) return;
  for (const path of ["class/net", "devices/virtual/net"]) await bind(launcher, join(fresh, path), join("/sys", path));
  await launcher.call("umount2", fresh, MNT_DETACH);
}

/** Comes before the pod's volumes, which may lie in /sys. */
export async function maskSys(launcher: Launcher): Promise<void> {
  const throttles = (ignoringErrors(() => readdirSync(cpus)) ?? []).map((name) => join(cpus, name, "thermal_throttle"));
  for (const path of ["/sys/firmware", "/sys/devices/virtual/powercap", ...throttles]) await mask(launcher, path);
}

/** Mounts each entry of `source` in `target`, or what `instead` has for it. */
async function mirror(
  launcher: Launcher,
  source: string,
  target: string,
  instead: ReadonlyMap<string, string>,
): Promise<void> {
  for (const entry of readdirSync(source, { withFileTypes: true })) {
    const [from, to] = [join(source, entry.name), join(target, entry.name)];
    if (entry.isSymbolicLink()) await launcher.call("symlinkat", readlinkSync(from), AT_FDCWD, to);
    if (!entry.isDirectory()) continue;
    await launcher.call("mkdirat", AT_FDCWD, to, 0o755);
    const holdsOne = !instead.has(from) && [...instead.keys()].some((point) => isWithin(from, point));
    await (holdsOne ? mirror(launcher, from, to, instead) : bind(launcher, instead.get(from) ?? from, to));
  }
}

/**
 * Puts a container's cgroups in the place of their hierarchies, which `cgroups` has as its keys. Java and Go take the first
 * hierarchy that is mounted, covered or not, and a user namespace can unmount only all of /sys. So /sys is put together anew.
 */
export async function showOwnCgroups(launcher: Launcher, cgroups: ReadonlyMap<string, string>): Promise<void> {
  const fresh = `${stagePath}/env`;
  await launcher.call("mount", "tmpfs", fresh, "tmpfs", inert, "mode=755");
  await mirror(launcher, "/sys", fresh, cgroups);
  await launcher.call("umount2", "/sys", MNT_DETACH);
  await launcher.call("mount", fresh, "/sys", 0, MS_MOVE);
}
