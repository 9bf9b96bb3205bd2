/**
 * Stops each pod while there is still time for its grace period: before its job's time limit, and at the start of
 * preemption's GraceTime. Signals only prompt a look, since limits change and Slurm's warning comes up to 30 s early.
 */

import { inSeconds } from "../../../async/changes.ts";
import { sleep } from "../../../async/time.ts";
import { preempted, warningSignal } from "../../protocol/job.ts";
import type { PodState } from "../pod-state.ts";
import type { Job } from "./job.ts";
import type { JobTimes } from "./slurm-clients.ts";

/** A job that ends sooner costs slurmctld no request. */
const settlingSeconds = 5;
/** Between two requests that failed, and between two steps. */
const retrySeconds = 60;
/** A site may allow no steps, and allows a job only so many. */
const mostSteps = 10;

/** A grace period gets at most half of the limit, so that the pod has time to work. */
export function secondsUntilStop(
  { limit, left }: Pick<JobTimes, "limit" | "left">,
  gracePeriodSeconds: number,
): number {
  return left - Math.min(gracePeriodSeconds, limit / 2);
}

export function failAsPreempted({ slurm }: Job, pod: PodState): void {
  pod.status.disruption = { reason: preempted, message: `Slurm job ${slurm.jobId} was preempted.` };
  pod.fail(pod.status.disruption);
}

export function failAsOverdue(pod: PodState, message: string): void {
  pod.event({ type: "Warning", reason: "DeadlineExceeded", message });
  pod.fail({ reason: "DeadlineExceeded", message });
}

/** Resolves once the job is closing and its step has gone. */
export async function stopBeforeJobEnds(job: Job): Promise<void> {
  const { changes, closing, slurm } = job;
  const began = performance.now();
  let lookAt = inSeconds(settlingSeconds);
  let warned = false;
  const prompt = (): void => {
    lookAt = 0;
    changes.notify();
  };
  process.on(warningSignal, () => {
    warned = true;
    prompt();
  });
  const running = (): PodState[] => [...job.pods].filter(({ isEnding }) => !isEnding);

  function stopAt({ spec: { terminationGracePeriodSeconds } }: PodState): number {
    if (job.times) return job.times.at + secondsUntilStop(job.times, terminationGracePeriodSeconds) * 1000;
    // Where Slurm has never answered, its warning is all that there is to go by.
    return warned ? began + terminationGracePeriodSeconds * 1000 : Infinity;
  }

  /** At the start of GraceTime, Slurm signals a job's steps and not its script. */
  async function listen(): Promise<void> {
    await sleep(settlingSeconds * 1000, closing);
    for (let steps = 0; steps < mostSteps && !closing.aborted; steps++) {
      const next = inSeconds(retrySeconds);
      const ended = slurm.idleStep(closing);
      // The notice may come just before the step is there.
      void sleep(settlingSeconds * 1000, closing).then(prompt);
      await ended;
      prompt();
      await sleep(Math.max(0, next - performance.now()), closing);
    }
  }

  async function watch(): Promise<void> {
    for (;;) {
      await changes.until(
        () => closing.aborted,
        () => Math.min(lookAt, ...running().map(stopAt)),
      );
      if (closing.aborted) return;
      lookAt = Infinity;
      const times = await job.ask();
      // The limit may have been extended since the last answer.
      if (!times && !warned) job.times = undefined;
      // After Slurm's SIGTERM, its own record tells why.
      for (const pod of running()) {
        if (times?.preempted) failAsPreempted(job, pod);
        else if (stopAt(pod) <= performance.now())
          failAsOverdue(pod, `Slurm job ${slurm.jobId} was stopped a grace period before its time limit.`);
      }
      if (times?.preempted) job.close();
      if (!times) lookAt = Math.min(lookAt, inSeconds(retrySeconds));
    }
  }

  void watch();
  if (job.site.preempts && !job.isStep) await listen();
}
