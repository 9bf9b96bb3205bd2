import { onAbort } from "./abort.ts";

/** Node.js fires a longer timer at once. */
export const longestTimerMs = 2 ** 31 - 1;

/** Resolves after the time, or as soon as the signal aborts. Never rejects. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const timer = setTimeout(end, Math.min(ms, longestTimerMs));
    function end(): void {
      clearTimeout(timer);
      unfollow();
      resolve();
    }
    const unfollow = onAbort(signal, end);
  });
}

export class DeadlineError extends Error {
  override readonly name = "DeadlineError";
}

/**
 * Runs `work` with a signal that aborts at the deadline or with `parent`, and rejects then even if `work` ignores it.
 * Whoever aborts a `controller` of their own tells `work`, and still waits for it.
 * `AbortSignal.any` is no substitute: on Node.js 20 it leaks, and loses its timeout to the garbage collector.
 */
export function withDeadline<T>(
  ms: number,
  parent: AbortSignal | undefined,
  work: (signal: AbortSignal) => T | Promise<T>,
  controller = new AbortController(),
): Promise<T> {
  return new Promise((resolve, reject) => {
    parent?.throwIfAborted();
    const end = (): void => {
      clearTimeout(timer);
      unfollow();
    };
    const abort = (reason: unknown): void => {
      end();
      reject(reason);
      controller.abort(reason);
    };
    const late = (): void => abort(new DeadlineError(`no answer within ${ms / 1000} s`));
    const timer = setTimeout(late, Math.min(ms, longestTimerMs));
    const unfollow = onAbort(parent, () => abort(parent?.reason));
    (async (): Promise<T> => work(controller.signal))().then(
      (value) => (end(), resolve(value)),
      (error: unknown) => (end(), reject(error)),
    );
  });
}

export interface Backoff {
  initialMs: number;
  maxMs: number;
}

/** The wait after `failures` failures in a row: it doubles up to the limit, less up to half at random. */
export function backoffMs({ initialMs, maxMs }: Backoff, failures: number, random = Math.random()): number {
  return Math.min(maxMs, initialMs * 2 ** Math.max(0, failures - 1)) * (1 - random / 2);
}
