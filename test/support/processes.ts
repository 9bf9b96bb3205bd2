import { readFileSync } from "node:fs";
import { identify, processIds, readStat, type ProcessIdentity } from "../../src/host/process-identity.ts";

/** The processes that have the text in their command line. */
export function processesNaming(text: string) {
  return processIds().filter((pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(text);
    } catch {
      return false;
    }
  });
}

/** The processes themselves, their children, and so on. */
export function withDescendants(roots: number[]): ProcessIdentity[] {
  const parents = processIds().map((pid) => [pid, Number(readStat(pid)?.[1])]);
  const found = new Set(roots);
  for (const ancestor of found) for (const [pid, parent] of parents) if (parent === ancestor) found.add(pid);
  return [...found].flatMap((pid) => identify(pid) ?? []);
}
