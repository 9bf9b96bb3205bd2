/** Names jobs, and reads squeue. */

import { grouped, type Workload } from "../../exports/sdk.ts";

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
  /** In milliseconds since the epoch. For a job that waits, both are Slurm's estimates. */
  startTime?: number;
  endTime?: number;
}

export const squeueArguments = ["--noheader", "--me", "--all", "--states=all", "--format=%i|%T|%N|%l|%S|%e|%r|%Z|%j"];
/** A question that Slurm answers whatever its `PrivateData` is. */
export const pingArguments = ["--noheader", "--me", "--format=%i"];

/** The pod's name comes first, for people. The rest finds the job again, also where its id was never learnt. */
export function jobName(owner: string, { name, uid }: Pick<Workload, "name" | "uid">): string {
  return `${name.slice(0, 40)}.${owner}.${uid}`;
}

/** By id, the jobs that are known to be an allocation's. */
export type KnownJobs = ReadonlyMap<string, { key: string; folder: string }>;

function timeOf(seconds: string): number | undefined {
  return /^[1-9]\d{0,10}$/.test(seconds) ? Number(seconds) * 1000 : undefined;
}

/** A heterogeneous job has a line for each component, and lasts while any of them does. */
function asOne(components: Job[]): Job {
  const job = components.find(({ state }) => /^(RUNNING|COMPLETING|SUSPENDED)$/.test(state)) ?? (components[0] as Job);
  return { ...job, hosts: components.flatMap(({ hosts }) => hosts || []).join(",") };
}

/** The jobs that bear this owner's mark, and known ones that were renamed but still work in their own folder. */
export function parseSqueue(output: string, owner: string, known?: KnownJobs): Job[] {
  const marked = new RegExp(String.raw`\|[a-z0-9.-]+\.${owner}\.([\w-]+)\s*$`);
  const lines = output.split("\n").flatMap((line) => {
    const [, id = "", component = 0, state = "", hosts = "", timeLimit = "", start = "", end = "", reason = ""] =
      /^ *(\d+)(?:\+(\d+)[\d,-]*)?\|([A-Z_]+)[^|]*\|([^|]*)\|([^|]*)\|([^|]*)\|([^|]*)\|([^|]*)/.exec(line) ?? [];
    const own = known?.get(id);
    const key = own && line.includes(`|${own.folder}|`) ? own.key : id && marked.exec(line)?.[1];
    if (!key) return [];
    const times = { timeLimit, startTime: timeOf(start), endTime: timeOf(end) };
    const job = { id, key, state, hosts, ...times, reason: reason.trim().replace(/^None$/, "") };
    return { job, component: Number(component) };
  });
  const jobs = lines.sort((a, b) => a.component - b.component).map(({ job }) => job);
  return Array.from(grouped(jobs, ({ id }) => [id]).values(), asOne);
}
