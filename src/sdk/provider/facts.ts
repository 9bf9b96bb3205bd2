import { allContainerStatuses, hasStarted } from "../../kube/api/pods.ts";
import type { Container, ContainerState, Pod, PodCondition } from "../../kube/api/types.ts";

/** What a backend knows of a pod. farlet derives the phase and the conditions from it. */
export interface PodFacts {
  /** By name, of any kind. A container that is left out has not been started. */
  containers: Record<string, ContainerFacts>;
  podIPs?: readonly string[];
  /** Why the containers that are left out have not been started, such as a place in a queue. */
  waiting?: Cause;
  /** The pod as a whole has ended and failed, whatever its restart policy. Nothing of it runs any more. */
  failure?: Cause;
  /** The pod is being ended, or was, through no fault of its own. Becomes its condition `DisruptionTarget`. */
  disruption?: Cause;
  /** Added to the pod's own, with its next status: what the backend calls the workload, for example. */
  annotations?: Record<string, string>;
  /** The conditions `PodResizePending` and `PodResizeInProgress`, from a backend that resizes running containers. */
  resize?: readonly PodCondition[];
}

export interface Cause {
  reason: string;
  message: string;
}

/** Times are RFC 3339. The fields mean what they do in a `ContainerStatus`. */
export interface ContainerFacts {
  state: ContainerState;
  lastState?: ContainerState;
  /** Defaults to 0. */
  restartCount?: number;
  /** Whether the startup probe has passed. Defaults to true; counts only while running. */
  started?: boolean;
  /** Whether the readiness probe passes. Defaults to true; counts only once started. */
  ready?: boolean;
  /** Defaults to the spec's image. */
  image?: string;
  imageID?: string;
  containerID?: string;
  /** What it has now. Defaults to what its spec asked for when it started. */
  resources?: Container["resources"];
}

/** The facts that a pod's status records: what was last written, by this farlet or the one before it. */
export function recordedFacts(pod: Pod): PodFacts {
  const containers: Record<string, ContainerFacts> = {};
  for (const status of allContainerStatuses(pod).filter(hasStarted)) {
    const { name, state = {}, lastState, restartCount, started, ready, image, imageID, containerID } = status;
    containers[name] = { state, lastState, restartCount, started, ready, image, imageID, containerID };
  }
  return { containers, podIPs: pod.status?.podIPs?.flatMap(({ ip }) => ip ?? []) };
}
