import { hasStarted, restartsAfterExit } from "../../../kube/api/pods.ts";
import type { Container, ContainerStateTerminated, ContainerStatus, PodSpec } from "../../../kube/api/types.ts";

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

  const isFinal = (
    containers: readonly Container[] | undefined,
    index: number,
    { exitCode }: ContainerStateTerminated,
  ): boolean => !restartsAfterExit(containers?.[index], spec, exitCode);
  if (!regular.every(hasStarted)) {
    const initFailed = init.some((status, index) => {
      const exit = lastExit(status);
      return exit && exit.exitCode !== 0 && isFinal(spec.initContainers, index, exit);
    });
    return initFailed && !running ? "Failed" : "Pending";
  }
  const isOver = regular.every(
    ({ state }, index) => state?.terminated && isFinal(spec.containers, index, state.terminated),
  );
  if (running || !isOver) return "Running";
  return succeeded ? "Succeeded" : "Failed";
}
