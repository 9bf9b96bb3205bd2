import { ApiError, isConflict, isNotFound } from "../../../exports/kube.ts";
import { backoffMs, messageOf } from "../../../exports/sdk.ts";
import type { Problem, Task } from "../plan/plan.ts";

interface Failure extends Problem {
  count: number;
  retryAt: number;
  /** Another writer was quicker, which is ordinary unless it goes on. */
  isRace: boolean;
}

const afterRace = { initialMs: 5, maxMs: 15_000 };
const afterRefusal = { initialMs: 250, maxMs: 15_000 };
const racesWorthTelling = 10;

/** The tasks of one plan's subject that have failed. Each waits by itself, so that none holds up the others. */
export class Failures {
  readonly #byKey = new Map<string, Failure>();

  get problems(): Problem[] {
    return [...this.#byKey.values()].filter(({ isRace, count }) => !isRace || count >= racesWorthTelling);
  }

  /** When the first that is waiting may be tried again. */
  nextRetryAt(after: number): number {
    return [...this.#byKey.values()].reduce(
      (first, { retryAt }) => (retryAt > after ? Math.min(first, retryAt) : first),
      Infinity,
    );
  }

  isDue({ key }: Pick<Task, "key">, now: number): boolean {
    return (this.#byKey.get(key)?.retryAt ?? 0) <= now;
  }

  countOf({ key }: Task): number {
    return this.#byKey.get(key)?.count ?? 0;
  }

  /** Gives whether it was more than a race. */
  add({ key, phase }: Pick<Task, "key" | "phase">, error: unknown, now: number): boolean {
    const count = (this.#byKey.get(key)?.count ?? 0) + 1;
    const isRace = isConflict(error) || isNotFound(error);
    const askedMs = (error instanceof ApiError && error.retryAfterMs) || 0;
    const retryAt =
      now + Math.min(askedMs, afterRefusal.maxMs) + backoffMs(isRace ? afterRace : afterRefusal, count, 0);
    this.#byKey.set(key, { phase, message: messageOf(error), count, retryAt, isRace });
    return !isRace;
  }

  remove({ key }: Pick<Task, "key">): void {
    this.#byKey.delete(key);
  }

  keepOnly(keys: ReadonlySet<string>): void {
    for (const key of this.#byKey.keys()) if (!keys.has(key)) this.#byKey.delete(key);
  }

  /** A new spec may be the cure. */
  retryAll(): void {
    for (const failure of this.#byKey.values()) failure.retryAt = 0;
  }
}
