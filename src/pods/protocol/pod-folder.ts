/**
 * What farlet and a supervisor tell each other through the pod's folder. A supervisor outlives upgrades of farlet:
 * fields may be added, and any other change needs a new version that is read beside this one.
 */

import { join } from "node:path";
import type { ImageContent } from "../../host/image-content.ts";
import type { Container, EnvVarSource, VolumeMount } from "../../kube/api/types.ts";
import type { Probes } from "../../probes/prober.ts";
import type { Cause, ContainerFacts, PodEvent, ResolvedContainer, Workload } from "../../sdk/provider.ts";
import type { Eviction, StorageLimits } from "./eviction.ts";
import type { ApiRouteSpec, ClusterNamesSpec } from "./host-network.ts";
import type { JobUsage } from "./job-usage.ts";
import type { JobSpec } from "./job.ts";
import type { PodNetworkSpec, ResolverSpec } from "./network.ts";
import type { SeccompProfile } from "./seccomp-profile.ts";
import type { VolumeSpec } from "./volume-spec.ts";

export const formatVersion = 1;

export interface PodFolder {
  path: string;
  /** Written by farlet. */
  spec: string;
  stop: string;
  /** Written by the supervisor. */
  status: string;
  /** The supervisor's own standard error. */
  errors: string;
  /** Where host processes run. */
  work: string;
  logs(container: string): string;
}

export const channelSocket = "channel.sock";
export const supervisorLock = "lock";

export function podFolder(path: string): PodFolder {
  return {
    path,
    spec: join(path, "spec.json"),
    stop: join(path, "stop.json"),
    status: join(path, "status.json"),
    errors: join(path, "supervisor.log"),
    work: join(path, "work"),
    logs: (container) => join(path, "logs", container),
  };
}

export interface SupervisorSpec {
  version: 1;
  workload: Workload;
  runtime: RuntimeSpec;
  job?: JobSpec;
  /** The plugin with which srun starts the first regular container, once for each task of the job. */
  mpi?: MpiType;
  /** Set if `spec.json` lacks the Secrets, and the whole spec is in memory. It changes whenever that does. */
  inMemory?: string;
  podIP: string;
  /** Unset for a pod on its host's network. */
  network?: PodNetworkSpec;
  /** Unset for a pod whose resolv.conf is in `etc`. */
  resolver?: ResolverSpec;
  hostname: string;
  /** For a pod on the host's network, whose names are those of the host that runs it. `aliases` ends its hosts file. */
  hostNames?: { aliases: string };
  /** These two are for a pod on its host's network, and unset if its supervisor is too old for them. */
  clusterNames?: ClusterNamesSpec;
  apiRoute?: ApiRouteSpec;
  /** Unset for a pod that 0.1.0 began, whose supervisor may know an image only as one tree. */
  readsLayers?: boolean;
  shareProcessNamespace?: boolean;
  fsGroup?: FsGroup;
  /** By their paths below /proc/sys. */
  sysctls?: Record<string, string>;
  restartPolicy: string;
  terminationGracePeriodSeconds: number;
  activeDeadlineSeconds?: number;
  /** What the deadline counts from, in milliseconds, if the pod may wait for its supervisor. */
  startedAt?: number;
  restartBackoff: { initialMs: number; maxMs: number };
  logs: LogLimits;
  /** Beyond which the supervisor evicts the pod. */
  storageLimits?: StorageLimits;
  volumes?: VolumeSpec[];
  /** A volume is missing without which no container starts. */
  awaitsVolumes?: boolean;
  /** The files in /etc that the containers share, by name. */
  etc?: Record<string, string>;
  /** Init containers first, in their order. */
  containers: ContainerSpec[];
  /** What the API recorded of a workload that was lost, from which this one goes on counting. */
  resume?: Record<string, ContainerFacts>;
}

export type MpiType = "pmix" | "pmi2";

export interface FsGroup {
  gid: number;
  /** A volume whose root is right is left as it is. */
  onRootMismatch: boolean;
}

export type RuntimeSpec = ProcessRuntimeSpec | ApptainerRuntimeSpec;

export interface ProcessRuntimeSpec {
  type: "process";
  path: string;
}

export interface ApptainerRuntimeSpec {
  type: "apptainer";
  /** A host that has none at this path looks on its PATH. */
  apptainer: string;
  /** Read by the supervisor of a job that 0.1.0 submitted, and that still waits. */
  nsenter: "nsenter";
  cgroups: CgroupParents;
  /** Paths below /dev that every container gets, where the host has them. A `*` at the end stands for any rest. */
  devices?: string[];
  /** Default: `never`. */
  subordinateIds?: "auto" | "always" | "never";
}

/** For each controller that we may use, the cgroup under which containers' are made. */
export interface CgroupParents {
  memory?: string;
  cpu?: string;
}

export interface Limits {
  memoryBytes?: number;
  milliCpu?: number;
}

export interface LogLimits {
  maxFileBytes: number;
  maxFiles: number;
}

export interface ContainerSpec extends Pick<
  Container,
  | "lifecycle"
  | "ports"
  | "resources"
  | "resizePolicy"
  | "restartPolicy"
  | "restartPolicyRules"
  | "stdin"
  | "stdinOnce"
  | "tty"
  | "terminationMessagePath"
  | "terminationMessagePolicy"
> {
  name: string;
  kind: "init" | "sidecar" | "regular" | "ephemeral";
  image: string;
  /** What to run, or why it cannot start now. A running container is not disturbed by either. */
  launch: Launch | { blocked: Cause };
  probes: Probes;
  /** The container whose processes this one is to see. */
  target?: string;
}

export interface Launch {
  argv: string[];
  env: ResolvedContainer["env"];
  workingDir?: string;
  imageID: string;
  /** A number is one for which Node.js has no name. */
  stopSignal?: NodeJS.Signals | number;
  fileVariables?: FileVariable[];
  /** For a runtime that has images. This is the container's own, whatever the stored key says, and not the pod's sandbox. */
  sandbox?: Isolation;
}

/**
 * A variable whose value is read from a file when its container starts. Wherever the value belongs in the launch, two
 * marks enclose the text that stands there without it.
 */
export interface FileVariable extends NonNullable<EnvVarSource["fileKeyRef"]> {
  name: string;
  mark: string;
  /** What the image sets it to. */
  ofImage?: string;
}

export interface Isolation extends ImageContent {
  mounts: VolumeMount[];
  /** The image's `user[:group]`. */
  user?: string;
  runAsUser?: number;
  runAsGroup?: number;
  /** The pod's further groups. */
  groups?: number[];
  /** The image's /etc/group adds none. */
  strictGroups?: boolean;
  /** Set-user-ID programs work. */
  escalates?: boolean;
  /** For an image whose scripts set its variables: the names of those that they may not change. */
  envScripts?: { ofThePod: string[] };
  readOnlyRoot: boolean;
  /** The image's VOLUMEs, as absolute paths. */
  imageVolumes?: string[];
  seccomp?: SeccompProfile | "RuntimeDefault";
  /** By number. */
  capabilities: number[];
  limits: Limits;
  gpus?: GpuVendor;
}

export type GpuVendor = "nvidia" | "amd";

export interface StopRequest {
  version: 1;
  gracePeriodSeconds: number;
}

export interface SupervisorStatus {
  version: 1;
  /** When the first supervisor of this pod began, in milliseconds. */
  startedAt: number;
  containers: Record<string, ContainerRecord>;
  failure?: Cause;
  /** Set before the containers are stopped. It becomes the `failure` once they have. */
  eviction?: Eviction;
  /** The host ended the pod, through no fault of the pod's own. */
  disruption?: Cause;
  /** Nothing of the pod runs or will run again, and the supervisor exits. */
  finished: boolean;
  /** Rises with each write, so that a file that shows late is known for old. */
  revision?: number;
  /** A job's scheduler is ending it, or may be about to: only the scheduler knows why containers end. */
  signalled?: "continued" | "terminated";
  /** Of a pod that finished while nobody watched. */
  untoldEvents?: PodEvent[];
  usage?: JobUsage;
}

export interface ContainerRecord {
  facts: ContainerFacts;
  /** Set before an instance is started and until its end is recorded, so that none is ever started twice. */
  live?: number;
  /** How far the series of waits has come. The next restart waits this long if it shows `CrashLoopBackOff`. */
  backoffMs?: number;
}
