import { rmSync, symlinkSync } from "node:fs";
import { userInfo } from "node:os";
import { writeFileAtomic } from "../../host/files.ts";
import { shellQuote } from "../../host/shell-quote.ts";
import type { SlurmFolder } from "./folder.ts";
import type { Place, SlurmHost, SlurmPartition } from "./layout.ts";
import { clients, type SlurmPrograms } from "./programs.ts";

export interface Endpoint extends Place {
  port: number;
}

export interface Plan {
  controller: Endpoint;
  hosts: (SlurmHost & Endpoint)[];
  partitions: SlurmPartition[];
  settings: string[];
  /** Slurm's release as a number, such as 22.05. */
  release: number;
}

export function writeConfigFiles(folder: SlurmFolder, programs: SlurmPrograms, plan: Plan): void {
  const write = (name: string, lines: string[]): void => writeFileAtomic(folder.path(name), `${lines.join("\n")}\n`);
  write("slurm.conf", slurmConf(folder, programs, plan));
  write(
    "gres.conf",
    plan.hosts.flatMap((host) => pretendGpus(folder, host)),
  );
  // No cgroup is used, yet the plugin for version 2 would ask systemd for one. That for version 1 loads quietly.
  write("cgroup.conf", [`CgroupPlugin=${plan.release >= 24.05 ? "disabled" : "cgroup/v1"}`]);
}

/** Programs that reach this Slurm whatever their environment is. */
export function writeClients(
  folder: SlurmFolder,
  { paths }: SlurmPrograms,
  env: Record<string, string>,
  here: Place,
): void {
  const exports = Object.entries(env).map(([name, value]) => `export ${name}=${shellQuote(value)}\n`);
  for (const name of clients) {
    // srun listens too.
    const command = [...(name === "srun" ? here.command : []), paths[name]].map(shellQuote).join(" ");
    const script = `#!/bin/sh\n${exports.join("")}exec ${command} "$@"\n`;
    writeFileAtomic(folder.path("bin", name), script, 0o700);
  }
}

function slurmConf(folder: SlurmFolder, { pluginDir }: SlurmPrograms, plan: Plan): string[] {
  const { controller, hosts, partitions, settings } = plan;
  const { username } = userInfo();
  const ours = [
    "ClusterName=farlet",
    `SlurmctldHost=${controller.hostname}(${controller.address})`,
    `SlurmctldPort=${controller.port}`,
    "CommunicationParameters=NoCtldInAddrAny,NoInAddrAny",
    `SlurmUser=${username}`,
    `SlurmdUser=${username}`,
    "AuthType=auth/munge",
    "CredType=cred/munge",
    `AuthInfo="socket=${folder.path("munge/socket")}"`,
    `StateSaveLocation="${folder.path("state")}"`,
    `SlurmdSpoolDir="${folder.path("spool/%n")}"`,
    `SlurmctldPidFile="${folder.path("state/slurmctld.pid")}"`,
    `SlurmdPidFile="${folder.path("spool/%n.pid")}"`,
    ...(pluginDir ? [`PluginDir="${pluginDir}"`] : []),
    "MailProg=/bin/true",
    "MpiDefault=none",
    "ProctrackType=proctrack/linuxproc",
    "TaskPlugin=task/none",
    "SelectType=select/cons_tres",
    "SelectTypeParameters=CR_CPU_Memory",
    "DefMemPerCPU=256",
    "SlurmdParameters=config_overrides",
    "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1",
    "ReturnToService=2",
    "KillWait=5",
    ...(hosts.some(({ gpus }) => gpus) ? ["GresTypes=gpu"] : []),
  ];
  const replaced = new Set(settings.map(keyOf));
  return [
    "# Written anew at each start.",
    ...ours.filter((line) => !replaced.has(keyOf(line))),
    ...settings,
    ...hosts.map(hostLine),
    ...partitions.map(({ name, hosts: held, settings: more = "" }, index) => {
      const nodes = held?.join(",") ?? "ALL";
      return `PartitionName=${name} Nodes="${nodes}" Default=${index === 0 ? "YES" : "NO"} ${more}`;
    }),
  ];
}

function keyOf(line: string): string {
  return line.replace(/=.*/s, "").trim().toLowerCase();
}

function hostLine(host: SlurmHost & Endpoint): string {
  const { name, hostname, address, port, cpus = 128, memoryMiB = 262_144, gpus, gpuType, down, settings = "" } = host;
  return [
    `NodeName=${name} NodeHostname=${hostname} NodeAddr=${address} Port=${port} CPUs=${cpus} RealMemory=${memoryMiB}`,
    ...(gpus ? [`Gres=gpu:${gpuType ? `${gpuType}:` : ""}${gpus}`] : []),
    ...(down ? ['State=DOWN Reason="not started"'] : []),
    settings,
  ].join(" ");
}

/** Slurm counts only GPUs that have a device file, and any device will do. */
function pretendGpus(folder: SlurmFolder, { name, gpus = 0, gpuType }: SlurmHost): string[] {
  return Array.from({ length: gpus }, (_, index) => {
    const device = folder.path("gpus", `gpu${index}`);
    rmSync(device, { force: true });
    symlinkSync("/dev/null", device);
    return `NodeName=${name} Name=gpu ${gpuType ? `Type=${gpuType} ` : ""}File="${device}"`;
  });
}
