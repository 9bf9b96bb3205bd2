/**
 * Stops a pod while there is still time for its grace period: before its job's time limit, and at the start of
 * preemption's GraceTime. Signals only prompt a look, since limits change and Slurm's warning comes up to 30 s early.
 */

import { inSeconds } from "../../../async/changes.ts";
import { sleep } from "../../../async/time.ts";
import { preempted, warningSignal, type SiteFacts } from "../../protocol/job.ts";
import type { PodState } from "../pod-state.ts";
import type { SlurmClients, JobTimes } from "./slurm-clients.ts";

/** A job that ends sooner costs slurmctld no request. */
const settlingSeconds = 5;
/** Between two requests that failed, and between two steps. */
const retrySeconds = 60;
/** A site may allow no steps, and allows a job only so many. */
const mostSteps = 10;

/** A grace period gets at most half of the limit, so that the pod has time to work. */
export function secondsUntilStop({ limit, left }: JobTimes, gracePeriodSeconds: number): number {
  return left - Math.min(gracePeriodSeconds, limit / 2);
}

/** Resolves once the pod is ending and its step has gone. */
export async function stopBeforeJobEnds(pod: PodState, slurm: SlurmClients, { preempts }: SiteFacts): Promise<void> {
  const { changes, ending } = pod;
  let lookAt = inSeconds(settlingSeconds);
  let stopAt: number | undefined;
  let warned = false;
  const prompt = (): void => {
    lookAt = 0;
    changes.notify();
  };
  const began = performance.now();
  process.on(warningSignal, () => {
    warned = true;
    // Where Slurm has never answered, its warning is all that there is to go by.
    stopAt ??= began + pod.spec.terminationGracePeriodSeconds * 1000;
    prompt();
  });

  /** At the start of GraceTime, Slurm signals a job's steps and not its script. */
  async function listen(): Promise<void> {
    await sleep(settlingSeconds * 1000, ending);
    for (let steps = 0; steps < mostSteps && !pod.isEnding; steps++) {
      const next = inSeconds(retrySeconds);
      const ended = slurm.idleStep(ending);
      // The notice may come just before the step is there.
      void sleep(settlingSeconds * 1000, ending).then(prompt);
      await ended;
      prompt();
      await sleep(Math.max(0, next - performance.now()), ending);
    }
  }

  async function watch(): Promise<void> {
    for (;;) {
      await changes.until(
        () => pod.isEnding,
        () => lookAt,
      );
      if (pod.isEnding) return;
      lookAt = Infinity;
      const standing = await slurm.standing();
      if (standing) stopAt = inSeconds(secondsUntilStop(standing, pod.spec.terminationGracePeriodSeconds));
      // The limit may have been extended since the last answer.
      else if (!warned) stopAt = undefined;
      // After Slurm's SIGTERM, its own record tells why.
      if (pod.isEnding) return;
      if (standing?.preempted) {
        pod.status.disruption = { reason: preempted, message: `Slurm job ${slurm.jobId} was preempted.` };
        pod.fail(pod.status.disruption);
      } else if ((stopAt ?? Infinity) <= performance.now()) {
        const message = `Slurm job ${slurm.jobId} was stopped a grace period before its time limit.`;
        pod.event({ type: "Warning", reason: "DeadlineExceeded", message });
        pod.fail({ reason: "DeadlineExceeded", message });
      }
      lookAt = Math.min(lookAt, stopAt ?? Infinity, standing ? Infinity : inSeconds(retrySeconds));
    }
  }

  void watch();
  if (preempts) await listen();
}
