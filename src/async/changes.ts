import { onAbort } from "./abort.ts";
import { longestTimerMs } from "./time.ts";

/** Lets the parts of a process wait for conditions on each other's state. Whoever changes that state calls `notify`. */
export class Changes {
  readonly #listeners = new Set<() => void>();

  notify(): void {
    for (const listener of this.#listeners) listener();
  }

  /** Resolves once `condition` holds or the signal aborts, or at `deadline`: a time of `performance.now`, or one that moves. */
  until(condition: () => unknown, deadline: number | (() => number) = Infinity, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      let timer: NodeJS.Timeout | undefined;
      const check = (): void => {
        clearTimeout(timer);
        const leftMs = (typeof deadline === "number" ? deadline : deadline()) - performance.now();
        if (signal?.aborted || condition() || leftMs <= 0) {
          this.#listeners.delete(check);
          unfollow();
          resolve();
        } else if (leftMs < Infinity) timer = setTimeout(check, Math.min(leftMs, longestTimerMs));
      };
      const unfollow = onAbort(signal, check);
      this.#listeners.add(check);
      check();
    });
  }
}

export function inSeconds(seconds: number): number {
  return performance.now() + seconds * 1000;
}
