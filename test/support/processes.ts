import { readdirSync, readFileSync } from "node:fs";
import { identify, readStat, type ProcessIdentity } from "../../src/host/process-identity.ts";

function allProcesses() {
  return readdirSync("/proc").map(Number).filter(Number.isInteger);
}

/** The processes that have the text in their command line. */
export function processesNaming(text: string) {
  return allProcesses().filter((pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(text);
    } catch {
      return false;
    }
  });
}

/** The processes themselves, their children, and so on. */
export function withDescendants(roots: number[]): ProcessIdentity[] {
  const parents = allProcesses().map((pid) => [pid, Number(readStat(pid)?.[1])]);
  const found = new Set(roots);
  for (const ancestor of found) for (const [pid, parent] of parents) if (parent === ancestor) found.add(pid);
  return [...found].flatMap((pid) => identify(pid) ?? []);
}
