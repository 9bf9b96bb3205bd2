/** The CPU time of one process, in nanoseconds. */
export interface ProcessTime {
  own: number;
  /** That of the ended children which it has waited for. */
  reaped: number;
}

/**
 * Adds up the CPU time of a changing set of processes. A plain sum would fall when one ends that nobody waits for, and
 * a sum of gains would count it twice when somebody does.
 */
export class CpuLedger {
  #last = new Map<string, ProcessTime>();
  /** Counted for processes that have ended. A parent that was read just before it waited shows it a sample later. */
  #awaited = 0;
  #nanoseconds = 0;

  /** Takes every process that is left, parents read before their children, and gives the total so far. */
  add(processes: ReadonlyMap<string, ProcessTime>): number {
    let ended = 0;
    for (const [id, { own, reaped }] of this.#last) if (!processes.has(id)) ended += own + reaped;
    let newlyReaped = 0;
    const next = new Map<string, ProcessTime>();
    for (const [id, time] of processes) {
      const last = this.#last.get(id) ?? { own: 0, reaped: 0 };
      const [own, reaped] = [Math.max(last.own, time.own), Math.max(last.reaped, time.reaped)];
      this.#nanoseconds += own - last.own;
      newlyReaped += reaped - last.reaped;
      next.set(id, { own, reaped });
    }
    const unmatched = this.#awaited + ended - newlyReaped;
    this.#nanoseconds += Math.max(0, -unmatched);
    this.#awaited = Math.min(ended, Math.max(0, unmatched));
    this.#last = next;
    return this.#nanoseconds;
  }
}
