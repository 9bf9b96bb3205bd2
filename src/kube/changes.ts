import { longestTimerMs } from "./time.ts";

/** Lets the parts of a process wait for conditions on each other's state. Whoever changes that state calls `notify`. */
export class Changes {
  readonly #listeners = new Set<() => void>();

  notify(): void {
    for (const listener of this.#listeners) listener();
  }

  /** Resolves once `condition` holds, or at `deadline`, a time of `performance.now` that may move meanwhile. */
  until(condition: () => unknown, deadline: () => number = () => Infinity): Promise<void> {
    return new Promise((resolve) => {
      let timer: NodeJS.Timeout | undefined;
      const check = (): void => {
        clearTimeout(timer);
        const leftMs = deadline() - performance.now();
        if (condition() || leftMs <= 0) {
          this.#listeners.delete(check);
          resolve();
        } else if (leftMs < Infinity) timer = setTimeout(check, Math.min(leftMs, longestTimerMs));
      };
      this.#listeners.add(check);
      check();
    });
  }
}

export function inSeconds(seconds: number): number {
  return performance.now() + seconds * 1000;
}
