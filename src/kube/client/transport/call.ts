import { longestTimerMs } from "../../../async/time.ts";

/**
 * The life of one call: whatever step it is in, a deadline or an abort ends that step at once.
 * It does an AbortController's job at a small part of the cost, which counts when paid for every request.
 */
export class Call {
  #timer: NodeJS.Timeout | undefined;
  #ended: { reason: unknown } | undefined;
  #interrupt: ((reason: unknown) => void) | undefined;

  /** Replaces any earlier deadline. */
  deadline(ms: number, reason: () => Error): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.cancel(reason()), Math.min(ms, longestTimerMs));
  }

  /** Counts the deadline's time anew from now. */
  restartDeadline(): void {
    this.#timer?.refresh();
  }

  get cancelled(): boolean {
    return this.#ended !== undefined;
  }

  cancel(reason: unknown): void {
    this.#ended ??= { reason };
    this.#interrupt?.(this.#ended.reason);
  }

  finish(): void {
    clearTimeout(this.#timer);
  }

  /** Runs one step, which returns how to stop it. That is called only if the call is cancelled before the step settles. */
  step<T>(start: (resolve: (value: T) => void, reject: (error: unknown) => void) => (() => void) | void): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.#ended) return reject(this.#ended.reason);
      let settled = false;
      const fail = (error: unknown): void => {
        settled = true;
        reject(error);
      };
      const stop = start((value) => {
        settled = true;
        resolve(value);
      }, fail);
      this.#interrupt = (reason) => {
        if (settled) return;
        fail(reason);
        stop?.();
      };
    });
  }

  /** Waits for work that others share, and that goes on if this call is cancelled. */
  join<T>(shared: Promise<T>): Promise<T> {
    // A call that is already cancelled starts no step, and must not leave the rejection unhandled.
    shared.catch(() => undefined);
    return this.step((resolve, reject) => void shared.then(resolve, reject));
  }

  wait(ms: number): Promise<void> {
    return this.step((resolve) => {
      const timer = setTimeout(resolve, ms);
      return () => clearTimeout(timer);
    });
  }
}
