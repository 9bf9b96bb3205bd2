/** Names jobs, and reads squeue. */

import type { Workload } from "../../exports/sdk.ts";

export interface Job {
  id: string;
  /** Of its allocation. */
  key: string;
  state: string;
  /** Slurm's reason, or "". */
  reason: string;
  hosts: string;
  /** As squeue shows it. */
  timeLimit: string;
}

export const squeueArguments = ["--noheader", "--me", "--all", "--states=all", "--format=%i|%T|%N|%l|%r|%Z|%j"];
/** A question that Slurm answers whatever its `PrivateData` is. */
export const pingArguments = ["--noheader", "--me", "--format=%i"];

/** The pod's name comes first, for people. The rest finds the job again, also where its id was never learnt. */
export function jobName(owner: string, { name, uid }: Workload): string {
  return `${name.slice(0, 40)}.${owner}.${uid}`;
}

/** By id, the jobs that are known to be an allocation's. */
export type KnownJobs = ReadonlyMap<string, { key: string; folder: string }>;

/** The jobs that bear this owner's mark, and known ones that were renamed but still work in their own folder. */
export function parseSqueue(output: string, owner: string, known?: KnownJobs): Job[] {
  const marked = new RegExp(String.raw`\|[a-z0-9.-]+\.${owner}\.([\w-]+)\s*$`);
  return output.split("\n").flatMap((line) => {
    const [, id = "", state = "", hosts = "", timeLimit = "", reason = ""] =
      /^ *(\d+)\|([A-Z_]+)[^|]*\|([^|]*)\|([^|]*)\|([^|]*)/.exec(line) ?? [];
    const own = known?.get(id);
    const key = own && line.includes(`|${own.folder}|`) ? own.key : id && marked.exec(line)?.[1];
    return key ? { id, key, state, hosts, timeLimit, reason: reason.trim().replace(/^None$/, "") } : [];
  });
}
