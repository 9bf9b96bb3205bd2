/** Reads sinfo and scontrol. Only format letters and field names are used that every Slurm since 22.05 documents. */

import type { SiteFacts } from "../../exports/pods.ts";

export interface Partition {
  name: string;
  isDefault: boolean;
  /** `up`, `down`, `drain` or `inact`. */
  availability: string;
  hosts: number;
  /** The figures are of these alone. */
  usableHosts: number;
  /** Some host runs jobs, if perhaps no new ones. */
  isBusy: boolean;
  cpus: number;
  mebibytes: number;
  /** No host states its memory, so Slurm would refuse any request for some. */
  lacksMemory?: boolean;
  /** Slurm shows no hosts, so all count as usable. */
  isPrivate?: boolean;
  /** By Slurm's type, which is "" where it names none. A type that only unusable hosts have is here with 0. */
  gpus: Record<string, number>;
  /** The host that speaks for the others' system. */
  sample: string | undefined;
}

export interface HostSystem {
  architecture?: string;
  kernelVersion?: string;
  slurmVersion?: string;
}

/** `RealMemory` where slurm.conf has none. */
const unstatedMebibytes = 1;
/** For a partition of which nothing can be known. Slurm's queue holds what is too much. */
const unseenCpus = 1024;

export const sinfoArguments = ["--noheader", "--Node", "--format=%P|%a|%N|%o|%T|%c|%m|%G"];

/** A host that is powered off is usable: Slurm starts it for a job. `*` is one that is silent, `$` in maintenance. */
function isUsable(state: string): boolean {
  return /^(idle|mixed|allocated|completing|planned|reserved|blocked|cloud|power\w+)\+?[~#!%-]?$/.test(state);
}

/** From a list such as `gpu:a100:4(S:0,1),gpu:2,mps:400`. */
function gpusIn(gres: string): [type: string, count: number][] {
  return gres
    .replaceAll(/\([^)]*\)/g, "")
    .split(",")
    .flatMap((entry): [string, number][] => {
      const [name, ...rest] = entry.split(":").filter((part) => part !== "no_consume");
      const count = /^\d+$/.test(rest.at(-1) ?? "") ? Number(rest.pop()) : 1;
      return name === "gpu" ? [[rest[0] ?? "", count]] : [];
    });
}

/** Also gives the addresses of the hosts that are not reached by their name. A line that is no host's is passed over. */
export function parseSinfo(output: string): { partitions: Partition[]; addresses: Record<string, string> } {
  const partitions = new Map<string, Partition>();
  const addresses = new Map<string, string>();
  const counted = new Set<string>();
  for (const line of output.split("\n")) {
    const fields = line.split("|").map((field) => field.trim());
    const [marked = "", availability = "", host = "", address = "", written = "", cpus = "", memory = "", gres] =
      fields;
    const name = marked.replace(/\*$/, "");
    if (gres === undefined || name === "" || !/^\d/.test(cpus)) continue;
    const empty = { hosts: 0, usableHosts: 0, isBusy: false, cpus: 0, mebibytes: 0, gpus: {}, sample: undefined };
    const unknown = { lacksMemory: true, isPrivate: false };
    const partition: Partition = partitions.get(name) ?? {
      name,
      isDefault: name !== marked,
      availability,
      ...empty,
      ...unknown,
    };
    partitions.set(name, partition);
    if (host === "" || counted.has(`${name}|${host}`)) continue;
    counted.add(`${name}|${host}`);
    if (address !== host && /^[\w.:-]+$/.test(address)) addresses.set(host, address);
    const state = written.toLowerCase();
    partition.hosts++;
    partition.isBusy ||= /^(mixed|allocated|draining|failing|completing|maint)[^*]*$/.test(state);
    partition.lacksMemory &&= !(Number.parseInt(memory) > unstatedMebibytes);
    for (const [type, count] of gpusIn(gres)) {
      const before = Object.hasOwn(partition.gpus, type) ? (partition.gpus[type] ?? 0) : 0;
      partition.gpus = { ...partition.gpus, [type]: before + (isUsable(state) ? count : 0) };
    }
    if (!isUsable(state)) continue;
    partition.usableHosts++;
    partition.cpus += Number.parseInt(cpus);
    partition.mebibytes += Number.parseInt(memory) || 0;
    if (!/[~#%]$/.test(state)) partition.sample ??= host;
  }
  return { partitions: [...partitions.values()], addresses: Object.fromEntries(addresses) };
}

/** One that Slurm tells nothing of. Its hosts are taken to state their memory, as at most sites. */
export function unseenPartition(name: string, isDefault: boolean): Partition {
  const figures = { hosts: 1, usableHosts: 1, cpus: unseenCpus, mebibytes: unseenCpus * 16_384, gpus: {} };
  return {
    name,
    isDefault,
    availability: "up",
    isBusy: true,
    isPrivate: true,
    lacksMemory: false,
    sample: undefined,
    ...figures,
  };
}

/** From a list such as `cpu=8,gres/gpu=4,gres/gpu:a100=3`, in which a site names only the types that it accounts for. */
function trackedGpus(tres: string): Partition["gpus"] {
  const counts = new Map(
    Array.from(tres.matchAll(/(?:^|,)gres\/gpu(?::([^=,]+))?=(\d{1,9})\b/g), ([, type = "", count]) => [
      type,
      Number(count),
    ]),
  );
  const untyped = [...counts].reduce((rest, [type, count]) => rest + (type ? -count : count), 0);
  if (untyped > 0) counts.set("", untyped);
  else counts.delete("");
  return Object.fromEntries(counts);
}

/** From `scontrol --oneliner show partition`, which has sums and no states of hosts. */
export function parsePartitions(output: string): Partition[] {
  return output.split("\n").flatMap((line) => {
    const field = (key: string): string => new RegExp(`(?:^| )${key}=(\\S*)`).exec(line)?.[1] ?? "";
    const count = (key: string): number => Number(/^\d{1,9}$/.exec(field(key))?.[0] ?? 0);
    if (!/^PartitionName=\S/.test(line)) return [];
    const hosts = count("TotalNodes");
    const [, amount = "0", unit = "M"] = /(?:^|,)mem=(\d{1,12}(?:\.\d+)?)([MGTP])?/.exec(field("TRES")) ?? [];
    const mebibytes = Math.floor(Number(amount) * 1024 ** "MGTP".indexOf(unit));
    return {
      ...unseenPartition(field("PartitionName"), field("Default") === "YES"),
      availability: field("State").toLowerCase().replace("inactive", "inact"),
      hosts,
      usableHosts: hosts,
      cpus: count("TotalCPUs"),
      mebibytes,
      lacksMemory: mebibytes <= hosts * unstatedMebibytes,
      gpus: trackedGpus(field("TRES")),
    };
  });
}

/** From `scontrol --oneliner show node`, by host. A host that has never registered says none of this. */
export function parseSystems(output: string): Map<string, HostSystem> {
  const systems = new Map<string, HostSystem>();
  for (const line of output.split("\n")) {
    const field = (pattern: RegExp): string | undefined => pattern.exec(line)?.[1];
    const host = field(/^NodeName=(\S+)/);
    if (!host) continue;
    systems.set(host, {
      architecture: field(/ Arch=(\w+)/),
      kernelVersion: field(/ OS=Linux (\S+)/),
      slurmVersion: field(/ Version=(\d\S*)/),
    });
  }
  return systems;
}

/** From `scontrol show config`, what a job must know of the way that Slurm ends it. Nothing, from other output. */
export function parseConfig(output: string): Pick<SiteFacts, "killWaitSeconds" | "signalsAll" | "preempts"> {
  const setting = (name: string): string => new RegExp(`^${name} += (\\S+)`, "m").exec(output)?.[1] ?? "";
  if (setting("KillWait") === "") return {};
  return {
    killWaitSeconds: Number(setting("KillWait")) || undefined,
    signalsAll:
      setting("ProctrackType").endsWith("linuxproc") || /^(yes|true)$/i.test(setting("SignalChildrenProcesses")),
    preempts: /^(preempt\/)?(partition_prio|qos)/.test(setting("PreemptType")),
  };
}
