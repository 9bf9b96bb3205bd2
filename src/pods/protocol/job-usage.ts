/** What a supervisor in a Slurm job records of what its pod holds. Times are in milliseconds since the epoch. */

import { join } from "node:path";

/** Part of the pod's status, and saved only when something else of that changes. */
export interface JobUsage {
  /** Of a job of its own, on all hosts, or else of its ticket. */
  milliCpu: number;
  gpus: number;
  startedAt: number;
  finishedAt?: number;
  /** Unset until a container has been measured. */
  peakMemoryBytes?: number;
}

/** `alive.json`: all that tells how long a pod ran, if its job is killed and Slurm forgets it before farlet asks. */
export interface SignOfLife extends Pick<JobUsage, "peakMemoryBytes"> {
  version: 1;
  at: number;
}

/** A pod that is younger has left none. */
export const firstSignOfLifeMs = 5000;

export function signOfLifeIn({ path }: { path: string }): string {
  return join(path, "alive.json");
}
