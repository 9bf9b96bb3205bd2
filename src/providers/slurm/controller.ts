import pLimit from "p-limit";
import { messageOf, onAbort, WaitingError } from "../../exports/sdk.ts";
import type { Commands } from "./commands.ts";
import { parseSqueue, squeueArguments, type Job, type KnownJobs } from "./queue.ts";

/** A few at a time keep slurmctld busy, and more only make it slow for everyone. */
const parallelSubmissions = 4;
const idsForEachCancel = 500;

/** The requests that pods share, so that their number does not grow with that of the pods. */
export class Controller {
  readonly commands: Commands;
  readonly #limit = pLimit(parallelSubmissions);
  #batch: { ids: Set<string>; done: Promise<void> } | undefined;
  #cancelling: Promise<unknown> = Promise.resolve();

  /** By the queue that Slurm has just said is full. */
  readonly #busy = new Map<string, WaitingError>();
  readonly #busyForMs: number;

  constructor(commands: Commands, busyForMs: number) {
    this.#busyForMs = busyForMs;
    this.commands = commands;
  }

  async jobsOf(owner: string, known?: KnownJobs): Promise<Job[]> {
    return parseSqueue(await this.commands.run("squeue", squeueArguments), owner, known);
  }

  /** Submits in turn. While `queue` is at a limit, one pod asks Slurm at a time and the others share its answer. */
  submit(queue: string, signal: AbortSignal, work: () => Promise<void>): Promise<void> {
    return this.#inTurn(signal, async () => {
      const busy = this.#busy.get(queue);
      if (busy) throw busy;
      await work().catch((error: unknown) => {
        if (error instanceof WaitingError && error.reason === "SlurmBusy") {
          this.#busy.set(queue, error);
          setTimeout(() => this.#busy.delete(queue), this.#busyForMs).unref();
        }
        throw error;
      });
    });
  }

  /** Any user may lower the limit of a job. */
  lowerTimeLimit(id: string, minutes: number, signal: AbortSignal): Promise<void> {
    const args = ["update", `JobId=${id}`, `TimeLimit=${minutes}`];
    return this.#inTurn(signal, () => this.commands.run("scontrol", args));
  }

  /** Replaces the hosts that a queued job may not have. */
  exclude(id: string, hosts: readonly string[], signal: AbortSignal): Promise<void> {
    const args = ["update", `JobId=${id}`, `ExcNodeList=${hosts.join(",")}`];
    return this.#inTurn(signal, () => this.commands.run("scontrol", args));
  }

  /** The signal ends only the wait for a turn. */
  #inTurn(signal: AbortSignal, work: () => Promise<unknown>): Promise<void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const unfollow = onAbort(signal, () => reject(signal.reason));
      this.#limit(async () => {
        unfollow();
        if (!signal.aborted) await work();
      }).then(resolve, reject);
    });
  }

  /** Ids that arrive while one scancel runs share the next. */
  cancel(id: string): Promise<void> {
    if (!this.#batch || this.#batch.ids.size >= idsForEachCancel) {
      const ids = new Set<string>();
      const done = this.#cancelling.then(async () => {
        if (this.#batch?.ids === ids) this.#batch = undefined;
        await this.commands.run("scancel", [...ids]).catch((error: unknown) => {
          if (!/Invalid job id|already complet/.test(messageOf(error))) throw error;
        });
      });
      this.#cancelling = done.catch(() => {});
      this.#batch = { ids, done };
    }
    this.#batch.ids.add(id);
    return this.#batch.done;
  }
}
