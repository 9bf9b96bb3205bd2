import type { PodState } from "../pod-state.ts";

/** How long after SIGCONT a SIGTERM is still expected. */
const sigtermExpectedMs = 3000;
/** Kept back from the time until SIGKILL, to record the ends and clear this host. */
const cleanUpSeconds = 3;

/**
 * A scheduler ends a job with SIGCONT and then SIGTERM, at some sites to all of its processes, so a container may
 * end, even with 0, before we hear SIGTERM ourselves. From the first of the two, the status casts doubt on its ends.
 */
export function handleSlurmSignals(pod: PodState, killWaitSeconds = Infinity): void {
  let calm: NodeJS.Timeout | undefined;
  const mark = (signalled: "continued" | "terminated" | undefined): void => {
    clearTimeout(calm);
    if (pod.status.finished || pod.status.signalled === "terminated") return;
    pod.status.signalled = signalled;
    void pod.save();
  };
  process.on("SIGCONT", () => {
    mark("continued");
    calm = setTimeout(() => mark(undefined), sigtermExpectedMs);
  });
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) {
    process.on(signal, () => {
      mark("terminated");
      pod.stop(Math.min(pod.spec.terminationGracePeriodSeconds, Math.max(0, killWaitSeconds - cleanUpSeconds)));
    });
  }
  process.on("SIGUSR2", () => {});
}
