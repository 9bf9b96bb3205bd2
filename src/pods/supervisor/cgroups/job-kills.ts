/** One run of a container in a job's cgroup. */
export interface FollowedRun {
  /** Called at its end. `stopped` says that we killed it. Tells whether the kernel did, for memory. */
  wasKilled(exitCode: number, stopped: boolean): boolean;
}

const killed = 137;

/** A job's cgroup counts the kills for memory of all the pod's containers together. Each is put down to one at most. */
export class JobKills {
  readonly #count: () => number;
  readonly #running = new Set<{ alone: boolean }>();
  /** The count, as far as ends have explained it. */
  #explained = 0;

  constructor(count: () => number) {
    this.#count = count;
  }

  /** Called as a container starts. */
  follow(): FollowedRun {
    const before = this.#count();
    if (this.#running.size === 0) this.#explained = before;
    const run = { alone: this.#running.size === 0 };
    for (const other of this.#running) other.alone = false;
    this.#running.add(run);
    return {
      wasKilled: (exitCode, stopped): boolean => {
        this.#running.delete(run);
        const now = this.#count();
        if (now <= Math.max(before, this.#explained)) return false;
        // Beside others, only its own death by SIGKILL points at it.
        if (!run.alone && (exitCode !== killed || stopped)) return false;
        this.#explained = Math.max(before, this.#explained) + 1;
        return true;
      },
    };
  }
}
