/** Names jobs, and reads squeue. */
import type { Workload } from "../../provider.ts";

export interface Job {
  id: string;
  /** Of its pod. */
  uid: string;
  state: string;
  /** Slurm's reason, or "". */
  reason: string;
  hosts: string;
}

export const squeueArguments = ["--noheader", "--me", "--all", "--states=all", "--format=%i|%T|%N|%j|%r"];

/** The pod's name comes first, for people. The rest finds the job again, also where its id was never learnt. */
export function jobName(owner: string, { name, uid }: Workload): string {
  return `${name.slice(0, 40)}.${owner}.${uid}`;
}

/** The jobs that bear this owner's mark. */
export function parseSqueue(output: string, owner: string): Job[] {
  const line = new RegExp(
    String.raw`^ *(\d+)\|([A-Z_]+)[^|\n]*\|([^|\n]*)\|[a-z0-9.-]+\.${owner}\.([\w-]+)\|(.*)$`,
    "gm",
  );
  return Array.from(output.matchAll(line), ([, id = "", state = "", hosts = "", uid = "", reason = ""]) => ({
    id,
    uid,
    state,
    hosts,
    reason: reason.trim().replace(/^None$/, ""),
  }));
}
