import { childController } from "../../../async/abort.ts";
import { Changes } from "../../../async/changes.ts";
import type { JobSpec, SiteFacts } from "../../protocol/job.ts";
import type { PodState } from "../pod-state.ts";
import { readSiteFacts } from "./join.ts";
import { SignalShields } from "./signal-shields.ts";
import { SlurmClients, type JobTimes } from "./slurm-clients.ts";

/** The Slurm job that this process is in. What befalls it befalls each of its pods. */
export class Job {
  readonly site: SiteFacts;
  readonly slurm: SlurmClients;
  readonly shields: SignalShields | undefined;
  /** This process is a task of srun's, and not the job's script. */
  readonly isStep: boolean;
  readonly pods = new Set<PodState>();
  readonly changes = new Changes();
  /** What Slurm last said, and when by `performance.now`. */
  times: (JobTimes & { at: number }) | undefined;
  readonly #closing = childController();
  #asking: Promise<JobTimes | undefined> | undefined;

  constructor(spec: Pick<JobSpec, "site" | "binDir">, { isStep = false } = {}) {
    this.isStep = isStep;
    this.site = readSiteFacts(spec);
    this.slurm = new SlurmClients(spec.binDir);
    this.shields = this.site.signalsAll === false ? undefined : new SignalShields();
  }

  /** Aborts once no further pod may start. */
  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  /** Undefined while Slurm has not said. */
  get secondsLeft(): number | undefined {
    return this.times && this.times.left - (performance.now() - this.times.at) / 1000;
  }

  add(pod: PodState): void {
    this.pods.add(pod);
    this.changes.notify();
  }

  /** Calls that overlap share one request. Undefined if Slurm cannot be asked. */
  ask(): Promise<JobTimes | undefined> {
    return (this.#asking ??= this.slurm.standing().then((times) => {
      this.#asking = undefined;
      if (times) this.times = { ...times, at: performance.now() };
      // A preemption's first SIGTERM goes to steps alone, and no SIGCONT comes before it.
      if (times?.preempted && this.isStep) this.shields?.expectSigterm();
      return times;
    }));
  }

  close(): void {
    this.#closing.abort();
    this.changes.notify();
  }
}
