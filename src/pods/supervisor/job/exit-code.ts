import type { SupervisorSpec, SupervisorStatus } from "../../protocol/pod-folder.ts";

const terminated = 143;

/** 0 for a pod that succeeded. Else that of its first container that failed, or one for the pod's own failure. */
export function jobExitCode({ containers }: Pick<SupervisorSpec, "containers">, status: SupervisorStatus): number {
  const codes = containers
    .filter(({ kind }) => kind === "init" || kind === "regular")
    .map(({ name }) => {
      const { state, lastState } = status.containers[name]?.facts ?? {};
      return (state?.terminated ?? lastState?.terminated)?.exitCode;
    });
  const failed = codes.find(Boolean);
  if (failed) return failed;
  if (status.signalled === "terminated") return terminated;
  return status.failure || codes.includes(undefined) ? 1 : 0;
}
