/** What a pod's spec becomes for one rank. */

import type { ContainerSpec, Launch, SupervisorSpec } from "../../protocol/pod-folder.ts";
import type { VolumeSpec } from "../../protocol/volume-spec.ts";
import { givenFd } from "../launcher/launcher.ts";

type Variables = Record<string, string | undefined>;

/** Open MPI takes a process without `SLURM_NODELIST` and `SLURM_STEP_ID` for one that runs alone. */
const ofSlurm = `JOB_ID JOBID JOB_NODELIST NODELIST JOB_NUM_NODES NNODES NTASKS NPROCS NTASKS_PER_NODE TASKS_PER_NODE
  CPUS_PER_TASK PROCID LOCALID NODEID GTIDS STEPID STEP_\\w+ CPU_BIND\\w*`.split(/\s+/);
const ofTheTask = new RegExp(`^(PMIX?_\\w+|SLURMD_NODENAME|SLURM_(${ofSlurm.join("|")}))$`);
/** Settings, which a pod may override. The others say which rank this is. */
const isSetting = /^PMIX_MCA_/;

/** No volume of a pod can have this name. */
const serverVolume = "pmix.server";

export function rankContainerOf({ containers }: Pick<SupervisorSpec, "containers">): ContainerSpec | undefined {
  return containers.find(({ kind }) => kind === "regular");
}

/** The container's variables with those that Slurm gave the task. `defaults` give way to the container's. */
export function rankVariables(own: Launch["env"], task: Variables, defaults: Variables = {}): Launch["env"] {
  const all = new Map([...Object.entries(defaults), ...own.map(({ name, value }) => [name, value] as const)]);
  for (const [name, value] of Object.entries(task)) {
    if (ofTheTask.test(name) && !(isSetting.test(name) && all.has(name))) all.set(name, value);
  }
  if (task.PMI_FD) all.set("PMI_FD", `${givenFd}`);
  return [...all].flatMap(([name, value]) => (value === undefined ? [] : { name, value }));
}

function folderAt(name: string, path: string): VolumeSpec {
  return { name, type: "hostPath", path, allowed: path, pathType: "Directory", readOnly: false };
}

export interface RankFacts {
  /** The task's own variables. */
  task: Variables;
  defaults: Variables;
  /** Where the pod's are on this host, by name. */
  emptyDirs: Record<string, string>;
}

/**
 * Leaves only the ranks' container in the spec, with what Slurm gave the task. The ranks of a host share their
 * processes, since MPI copies messages straight from one's memory to another's, and finds that by its number.
 */
export function rankSpec(spec: SupervisorSpec, { task, defaults, emptyDirs }: RankFacts): SupervisorSpec {
  const container = rankContainerOf(spec) as ContainerSpec;
  const server = task.PMIX_SERVER_TMPDIR;
  const volumes = (spec.volumes ?? []).map((volume) =>
    volume.type === "emptyDir" ? folderAt(volume.name, emptyDirs[volume.name] as string) : volume,
  );
  if (server) volumes.push(folderAt(serverVolume, server));
  let { launch } = container;
  if ("sandbox" in launch && launch.sandbox) {
    const mounts = [...launch.sandbox.mounts, ...(server ? [{ name: serverVolume, mountPath: server }] : [])];
    launch = { ...launch, env: rankVariables(launch.env, task, defaults), sandbox: { ...launch.sandbox, mounts } };
  }
  return { ...spec, volumes, shareProcessNamespace: true, containers: [{ ...container, launch }] };
}
