import { setMaxListeners } from "node:events";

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

export function untilAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => (signal.aborted ? resolve() : onAbort(signal, resolve)));
}

/** A controller that also aborts with `parent`, and lets go of it once aborted. Any number may listen to it. */
export function childController(parent?: AbortSignal): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  if (parent?.aborted) controller.abort(parent.reason);
  else
    onAbort(
      controller.signal,
      onAbort(parent, () => controller.abort(parent?.reason)),
    );
  return controller;
}
