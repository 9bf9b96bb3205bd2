import type { Container, Pod } from "../../../kube/api/types.ts";
import type { Feature, PodContext } from "../../../sdk/provider.ts";
import type { ContainerSpec, RuntimeSpec, SupervisorSpec } from "../../protocol/pod-folder.ts";

/** farlet's side of a runtime: it works out what a supervisor needs in order to run a pod's containers. */
export interface RuntimePlanner {
  readonly spec: RuntimeSpec;
  readonly supports: readonly Feature[];
  /** Where farlet carries pods' calls. A pod's stored spec is not asked, since the site's account can write that. */
  readonly apiServer?: { host: string; port: number };
  /** `previous` is what the pod's supervisor was last told. `hostIP` is for a pod on its host's network, and defaults to the node's. */
  plan(pod: Pod, resolvers: PodContext, previous: SupervisorSpec | undefined, hostIP?: string): Promise<PodPlan>;
  /** A container has begun to wait for its restart. */
  backsOff?(this: void, uid: string, container: string): void;
  /** The pod has stopped. */
  release?(uid: string): Promise<void>;
  removeUnusedImages?(): Promise<void>;
  /** Called at start with all the pods that there are. */
  retain?(uids: string[]): Promise<void>;
  /** Throws if containers cannot run on this host. */
  check?(signal: AbortSignal): Promise<void>;
}

export interface PodPlan extends Pick<
  SupervisorSpec,
  "volumes" | "awaitsVolumes" | "etc" | "readsLayers" | "network" | "resolver" | "clusterNames" | "apiRoute"
> {
  /** May throw a `WaitingError` or a `PodRefusedError` that concerns this container alone. */
  launch(container: Container): Promise<ContainerSpec["launch"]>;
}

/** What the supervisor does for any runtime.  */
export const supervisorFeatures: readonly Feature[] = [
  "restarts",
  "restartRules",
  "initContainers",
  "ephemeralContainers",
  "probes",
  "hooks",
  "activeDeadline",
  "storageLimits",
  "stdin",
  "hostNetwork",
];
