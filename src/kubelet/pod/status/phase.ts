import { hasStarted, isSidecar } from "../../../kube/pods.ts";
import type { ContainerStateTerminated, ContainerStatus, PodSpec } from "../../../kube/types.ts";

export type Phase = "Pending" | "Running" | "Succeeded" | "Failed";

/** The statuses of a pod's containers, in the order of its spec. */
export interface Statuses {
  init: ContainerStatus[];
  regular: ContainerStatus[];
}

/** How a container that is not running last ended, also while it waits to be restarted. */
function lastExit({ state, lastState }: ContainerStatus): ContainerStateTerminated | undefined {
  return state?.running ? undefined : (state?.terminated ?? lastState?.terminated);
}

/** `stopped` says that nothing of the pod runs or will run again. A pod with a running container is never terminal. */
export function podPhase(spec: PodSpec, { init, regular }: Statuses, stopped: boolean): Phase {
  const running = [...init, ...regular].some(({ state }) => state?.running);
  const succeeded = regular.every(({ state }) => state?.terminated?.exitCode === 0);
  if (stopped) return succeeded ? "Succeeded" : "Failed";

  const never = spec.restartPolicy === "Never";
  if (!regular.every(hasStarted)) {
    const initFailed = init.some(
      (status, index) => !isSidecar(spec.initContainers?.[index] ?? {}) && Boolean(lastExit(status)?.exitCode),
    );
    return initFailed && never && !running ? "Failed" : "Pending";
  }
  if (running || !(never || spec.restartPolicy === "OnFailure")) return "Running";
  if (succeeded) return "Succeeded";
  return never && regular.every(({ state }) => state?.terminated) ? "Failed" : "Running";
}
