import type { SupervisorStatus } from "../../protocol/pod-folder.ts";
import type { PodState } from "../pod-state.ts";
import type { Job } from "./job.ts";
import { failAsPreempted } from "./notices.ts";
import { sigtermExpectedSeconds } from "./signal-shields.ts";

/** Kept back from the time until SIGKILL, to record the ends and clear this host. */
const cleanUpSeconds = 3;

/**
 * A scheduler ends a job with SIGCONT and then SIGTERM, at some sites to all of its processes, so a container may
 * end, even with 0, before we hear SIGTERM ourselves. From the first of the two, the status casts doubt on its ends.
 */
export function handleSlurmSignals(job: Job): void {
  const { killWaitSeconds = Infinity, preempts } = job.site;
  let signalled: SupervisorStatus["signalled"];
  let calm: NodeJS.Timeout | undefined;

  function tell(pod: PodState): void {
    if (pod.status.finished || pod.status.signalled === signalled) return;
    pod.status.signalled = signalled;
    void pod.save();
    if (signalled === "terminated") pod.stop(pod.spec.terminationGracePeriodSeconds);
  }

  function mark(next: typeof signalled): void {
    clearTimeout(calm);
    if (signalled !== "terminated") signalled = next;
    for (const pod of job.pods) tell(pod);
  }

  async function terminate(): Promise<void> {
    const began = Date.now();
    mark("terminated");
    job.close();
    // A step gets the same signals at the start of preemption's GraceTime.
    const times = job.isStep && preempts ? await job.ask() : undefined;
    const waitFrom = times?.preempted ? Math.max(began, (times.endTime ?? 0) * 1000) : began;
    for (const pod of job.pods) {
      if (times?.preempted && !pod.status.finished) failAsPreempted(job, pod);
      pod.stop(Math.max(0, (waitFrom - Date.now()) / 1000 + killWaitSeconds - cleanUpSeconds));
    }
  }

  process.on("SIGCONT", () => {
    mark("continued");
    calm = setTimeout(() => mark(undefined), sigtermExpectedSeconds * 1000);
  });
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => void terminate());
  process.on("SIGUSR2", () => {});
  // A pod that comes later hears of the signals so far.
  void job.changes.until(() => job.pods.forEach(tell));
}
