/** Starts the container of one rank, on the host and with the CPUs and GPUs of its task. */

import { join } from "node:path";
import { makeFolder } from "../../../host/files.ts";
import type { PodEvent } from "../../../sdk/provider.ts";
import type { JobSpec } from "../../protocol/job.ts";
import { podFolder, type ContainerSpec, type SupervisorSpec } from "../../protocol/pod-folder.ts";
import { withoutMarks } from "../host-network/api-way.ts";
import { keepHostsFile } from "../host-network/hosts-keeper.ts";
import { Job } from "../job/job.ts";
import type { SignalShields } from "../job/signal-shields.ts";
import { PodState } from "../pod-state.ts";
import { keepVolumes } from "../pod/volume-keeper.ts";
import type { RunningContainer } from "../runtime.ts";
import { PodNamespaces } from "../runtimes/apptainer/pod-namespaces.ts";
import { apptainerRuntime } from "../runtimes/apptainer/runtime.ts";
import { ApptainerSandbox, type SandboxParts } from "../runtimes/apptainer/sandbox.ts";
import { PodVolumes } from "../volumes/pod-volumes.ts";
import type { HostFiles, HostShare } from "./host-share.ts";
import { rankSpec } from "./rank-spec.ts";

export interface RankContainer {
  process: RunningContainer;
  shields: SignalShields | undefined;
  share: HostShare;
  /** Takes up a new spec, as for a new token. */
  reload(): void;
  clear(): Promise<void>;
}

export interface RankStart {
  rank: number;
  instanceId: string;
  host: HostFiles | HostShare;
  /** As the supervisor last sent it. */
  spec(this: void): SupervisorSpec;
  event(this: void, event: PodEvent): void;
}

/** Each rank has copies of its own of ConfigMaps and Secrets, so that no two processes write one. */
class RankVolumes extends PodVolumes {
  readonly #sharedMemory: string;

  constructor(folder: string, rank: number, host: HostFiles) {
    super(folder, `rank-${rank}`, host.memory);
    this.#sharedMemory = host.sharedMemory;
  }

  override sharedMemory(): string {
    return this.#sharedMemory;
  }
}

/** PMIx's server takes only clients that have the ids of the job's account. An image has no name for those. */
function accountFor({ mpi }: SupervisorSpec): { ids?: { uid: number; gid: number }; names: Record<string, string> } {
  if (mpi !== "pmix") return { names: {} };
  const ids = { uid: process.geteuid?.() ?? 0, gid: process.getegid?.() ?? 0 };
  const name = process.env.USER ?? `${ids.uid}`;
  return { ids, names: { USER: name, LOGNAME: name } };
}

export async function startRankContainer({ rank, instanceId, host, spec, event }: RankStart): Promise<RankContainer> {
  const { apiRoute, runtime: programs, job } = spec();
  if (programs.type !== "apptainer") throw new Error("ranks run only under Apptainer");
  const { ids, names } = accountFor(spec());
  const pod = new PodState(
    podFolder(host.scratch),
    (text) => (apiRoute && host.apiServer ? withoutMarks(text, apiRoute.marks, host.apiServer) : text),
    () => rankSpec(spec(), { task: process.env, defaults: names, emptyDirs: host.emptyDirs }),
  );
  pod.observe({ status: () => {}, event });
  const container = pod.spec.containers[0] as ContainerSpec;
  if ("blocked" in container.launch) throw new Error(container.launch.blocked.message);

  const folder = join(host.scratch, `rank-${rank}`);
  const rootsFolder = join(folder, "containers");
  makeFolder(host.scratch, rootsFolder);
  const volumes = new RankVolumes(folder, rank, host);
  volumes.sync(pod.spec.volumes ?? []);
  void keepVolumes(pod, volumes, pod.ending);
  const isFirst = !("namespaces" in host);
  if (isFirst) keepHostsFile(pod, host.hostsLines);

  const { shields } = new Job(job as JobSpec, { isStep: true });
  const task = { ids, fd: process.env.PMI_FD ? Number(process.env.PMI_FD) : undefined };
  const parts: SandboxParts = { pod, programs, volumes, rootsFolder, shields, task };
  const namespaces = isFirst ? await PodNamespaces.create(rootsFolder, pod) : PodNamespaces.borrow(host.namespaces);
  const instance = { id: instanceId, container };
  const sandbox = new ApptainerSandbox(parts, { namespaces, whyOne: "it is an MPI pod" });
  return {
    process: await sandbox.startContainer(instance, container.launch),
    shields,
    share: { ...host, namespaces: await namespaces.lend() },
    reload: () => pod.reload(),
    clear(): Promise<void> {
      pod.stop(0);
      return apptainerRuntime(parts).clear(instance);
    },
  };
}
