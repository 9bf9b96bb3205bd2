/** What a pod's deadline and grace period mean for its job's time limit. */

import { constants } from "node:os";
import { parseSlurmTime, warningSignal, type SupervisorSpec } from "../../exports/pods.ts";
import type { SbatchOptions } from "./sbatch-options.ts";

type Times = Pick<SupervisorSpec, "activeDeadlineSeconds" | "terminationGracePeriodSeconds">;

/** For Slurm's clock, which runs from before the prologue, and for the job's own look at it. */
const marginSeconds = 10;
const longestWarningSeconds = 65_535;

/** In minutes, a limit that lets the pod reach its deadline and then have its grace period. */
export function longestUsefulLimit({ activeDeadlineSeconds = Infinity, terminationGracePeriodSeconds }: Times): number {
  return Math.ceil((activeDeadlineSeconds + terminationGracePeriodSeconds + marginSeconds) / 60);
}

/** To Slurm, 0 is no limit. */
export function exceeds(time: string, minutes: number): boolean {
  const seconds = parseSlurmTime(time);
  return seconds !== undefined && (seconds || Infinity) > minutes * 60;
}

/** The value of `--signal` that has Slurm warn a job's steps. */
export function warningFor(gracePeriodSeconds: number): string {
  return `${constants.signals[warningSignal]}@${Math.min(gracePeriodSeconds + marginSeconds, longestWarningSeconds)}`;
}

/** Asks for Slurm's warning, and lowers the times that are given. Without one the site's holds, which may be lower. */
export function withTimes(given: SbatchOptions, times: Times): SbatchOptions {
  const options = new Map(given);
  const minutes = longestUsefulLimit(times);
  for (const name of ["time", "time-min"]) if (exceeds(`${given.get(name)}`, minutes)) options.set(name, `${minutes}`);
  return options.set("signal", `B:${warningFor(times.terminationGracePeriodSeconds)}`);
}
