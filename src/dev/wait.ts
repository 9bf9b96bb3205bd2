import { sleep } from "../async/time.ts";
import { messageOf } from "../data/errors.ts";

/** What one look found. */
export type Verdict<T> = { done: T } | { waiting: string } | { failed: string };

const lookEveryMs = 100;

/** Looks until it is done or has failed. A look that throws counts as waiting. At the deadline, tells what held it up. */
export async function waitFor<T>(timeoutMs: number, signal: AbortSignal, look: () => Promise<Verdict<T>>): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const verdict = await look().catch((error: unknown) => ({ waiting: messageOf(error) }));
    signal.throwIfAborted();
    if ("done" in verdict) return verdict.done;
    if ("failed" in verdict) throw new Error(verdict.failed);
    if (performance.now() > deadline) throw new Error(`gave up after ${timeoutMs / 1000} s: ${verdict.waiting}`);
    await sleep(lookEveryMs, signal);
  }
}
