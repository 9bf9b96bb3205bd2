/** Tells a folder whose file system is not mounted from one that was never made. */

import { existsSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { sleep } from "../async/time.ts";
import type { Logger } from "../telemetry/log.ts";
import { readTail } from "./files.ts";

export interface Mount {
  point: string;
  type: string;
  options: string[];
}

const maxFstabBytes = 1 << 20;
const recheckMs = 1000;

function unescape(field: string): string {
  return field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
}

/** What a process sees, in the order in which it was mounted. */
export function mountsOf(pid: number | "self"): Mount[] {
  const lines = readFileSync(`/proc/${pid}/mountinfo`, "utf8").trimEnd().split("\n");
  return lines.map((line) => {
    const fields = line.split(" ");
    const [point = "", options = ""] = fields.slice(4);
    return { point: unescape(point), type: fields[fields.indexOf("-", 6) + 1] ?? "", options: options.split(",") };
  });
}

export function fstabPoints(fstab: string): string[] {
  return fstab.split("\n").flatMap((line) => {
    const [source = "", point = ""] = line.trim().split(/\s+/);
    return !source.startsWith("#") && point.startsWith("/") ? unescape(point) : [];
  });
}

/** With the links followed in as much of it as exists. */
function realPathOf(path: string): string {
  let existing = path;
  while (!existsSync(existing)) existing = dirname(existing);
  return join(realpathSync(existing), relative(existing, path));
}

function holds(point: string, path: string): boolean {
  return join(path, "/").startsWith(join(point, "/"));
}

/** An automounter's own mount only marks the place of the one that it would make. */
function mountedPoints(): string[] {
  return mountsOf("self").flatMap(({ point, type }) => (type === "autofs" ? [] : point));
}

/** The mount that has the path, or would have it. Of several at one point, the last covers the others. */
export function fileSystemOf(path: string): Mount | undefined {
  const real = realPathOf(path);
  const above = mountsOf("self").filter(({ point, type }) => type !== "autofs" && holds(point, real));
  return above.sort((a, b) => a.point.length - b.point.length).at(-1);
}

/** The mount point of the file system that has the path, unless that is the root. */
export function mountOf(path: string): string | undefined {
  const point = fileSystemOf(path)?.point;
  return point === "/" ? undefined : point;
}

/**
 * Why a folder that cannot be found must not be made: its file system is not mounted. `known` is what `mountOf` gave
 * when the folder was last seen, and `key` is what names the folder in the configuration.
 */
export function whyUnmounted(
  path: string,
  key: string,
  known?: string,
  fstab = readTail("/etc/fstab", maxFstabBytes),
): string | undefined {
  // Looking at the path has an automounter mount it, so this comes first.
  const real = realPathOf(path);
  const mounted = mountedPoints();
  const listed = fstabPoints(fstab).filter((point) => holds(point, real) || holds(point, path));
  const absent = [...(known ? [known] : []), ...listed.map(realPathOf)].find(
    (point) => point !== "/" && !mounted.includes(point),
  );
  return (
    absent && `${path} lies on ${absent}, which is not mounted: mount it, or if it is gone for good, change ${key}`
  );
}

/** Waits while `why` gives a reason, as at a boot whose network file systems come late. Says each reason once. */
export async function awaitFolder(
  why: () => string | undefined | Promise<string | undefined>,
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  for (let said: string | undefined, reason: string | undefined; (reason = await why()); said = reason) {
    if (reason !== said) log.error({ error: reason }, "waiting for a folder");
    await sleep(recheckMs, signal);
    signal.throwIfAborted();
  }
}
