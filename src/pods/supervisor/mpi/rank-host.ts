/** What the ranks of one host share. Its first rank makes that, and removes it once all ranks have ended. */

import { join } from "node:path";
import { jobVariables } from "../../protocol/job.ts";
import { MemoryFolder, sharedMemory } from "../../protocol/memory-folder.ts";
import type { PodFolder, SupervisorSpec } from "../../protocol/pod-folder.ts";
import { chooseApiWay } from "../host-network/api-way.ts";
import { scratchFolder } from "../job/join.ts";
import { useOwnGroup } from "../runtimes/apptainer/root/own-group.ts";
import { PodVolumes } from "../volumes/pod-volumes.ts";
import { sendApiCalls } from "./api-calls.ts";
import type { HostFiles } from "./host-share.ts";
import type { LinkAddress } from "./link.ts";

export function thisHost(): string {
  return process.env.SLURMD_NODENAME ?? "";
}

function foldersOf(
  folder: PodFolder,
  { job = {}, workload }: Pick<SupervisorSpec, "workload"> & { job?: { scratchDir?: string } },
): { scratch: ReturnType<typeof scratchFolder>; memory: MemoryFolder } {
  const name = `ranks-${thisHost()}`;
  const scratch = scratchFolder(job, folder, `${workload.uid}.${name}`, name);
  const onDisk = join(folder.path, `${name}-memory`);
  return { scratch, memory: new MemoryFolder(sharedMemory, `${workload.uid}.${name}`, folder.path, onDisk) };
}

export async function removeHostFiles(folder: PodFolder, spec: SupervisorSpec): Promise<void> {
  const { scratch, memory } = foldersOf(folder, spec);
  await Promise.allSettled([memory.remove(), scratch.remove()]);
}

export async function makeHostFiles(folder: PodFolder, spec: SupervisorSpec, link: LinkAddress): Promise<HostFiles> {
  const [api] = await Promise.all([chooseApiWay(spec), removeHostFiles(folder, spec)]);
  if (api.relay) sendApiCalls(api.relay, link);
  const folders = foldersOf(folder, spec);
  useOwnGroup(folders.scratch.path);
  const memory = folders.memory.make();
  // On the supervisor's host, the ranks share the pod's memory with its other containers.
  const hasSupervisor = thisHost() === process.env[jobVariables.host];
  const volumes = new PodVolumes(folder.path, spec.workload.uid, hasSupervisor ? sharedMemory : memory);
  volumes.sync(spec.volumes?.filter(({ type }) => type === "emptyDir") ?? []);
  const marks = spec.apiRoute?.marks;
  return {
    scratch: folders.scratch.path,
    memory,
    sharedMemory: volumes.sharedMemory(),
    emptyDirs: Object.fromEntries(volumes.emptyDirs().map(({ name, path }) => [name, path])),
    apiServer: marks && { host: api.complete(marks.host), port: Number(api.complete(marks.port)) },
    hostsLines: api.hostsLines,
  };
}
