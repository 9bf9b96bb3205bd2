import { longestTimerMs } from "./time.ts";

const followers = new WeakMap<AbortSignal, Set<() => void>>();

function ignore(): void {}

/**
 * Calls `listener` when the signal aborts (not if it already has), and returns a function that cancels this.
 * Thousands may follow one signal: its own listeners draw a warning above ten, and take linear time to add and remove.
 */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (!signal) return ignore;
  const listeners = followers.get(signal) ?? follow(signal);
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

function follow(signal: AbortSignal): Set<() => void> {
  const listeners = new Set<() => void>();
  followers.set(signal, listeners);
  signal.addEventListener("abort", () => listeners.forEach((listener) => listener()), { once: true });
  return listeners;
}

/** `sleep` for a signal that many share. */
export function pause(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) return resolve();
    const timer = setTimeout(end, Math.min(ms, longestTimerMs));
    const unfollow = onAbort(signal, end);
    function end(): void {
      clearTimeout(timer);
      unfollow();
      resolve();
    }
  });
}

export function untilAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => (signal.aborted ? resolve() : onAbort(signal, resolve)));
}
