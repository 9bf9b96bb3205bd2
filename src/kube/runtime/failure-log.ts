import { messageOf } from "../../data/errors.ts";
import { obtain } from "../../data/obtain.ts";
import type { Logger } from "../../telemetry/log.ts";
import { ApiError, NetworkError } from "../api/errors.ts";
import type { KubeClient } from "../client/client.ts";

/** For each client, how many loops now suffer from each kind of failure. */
const sufferers = new WeakMap<KubeClient, Map<string, number>>();

/**
 * The log of one loop that retries. Loops of one client that fail at the same activity in the same way share one
 * warning, from the first to fail, and one notice, from the last to recover.
 */
export class FailureLog {
  readonly #client: KubeClient;
  readonly #log: Logger;
  readonly #activity: string;
  readonly #counts: Map<string, number>;
  #kinds: Set<string> | undefined;
  #networkFailures = 0;

  /** `activity` completes "cannot ...". */
  constructor(client: KubeClient, log: Logger, activity: string) {
    this.#client = client;
    this.#log = log;
    this.#activity = activity;
    this.#counts = obtain(sufferers, client, () => new Map<string, number>());
  }

  failed(error: unknown): void {
    const kind = `${this.#activity} ${error instanceof ApiError ? error.code : "other"}`;
    const isNews = this.#isWorthTelling(error) && this.#join(kind);
    this.#log[isNews ? "warn" : "debug"]({ error: messageOf(error) }, `cannot ${this.#activity}; retrying`);
  }

  recovered(): void {
    this.#networkFailures = 0;
    if (this.#leave()) this.#log.info({}, `can ${this.#activity} again`);
  }

  /** The loop has ended, without recovering. */
  close(): void {
    this.#leave();
  }

  /** The client tells of an outage itself, and a connection that breaks now and then is ordinary. */
  #isWorthTelling(error: unknown): boolean {
    if (!(error instanceof NetworkError)) return true;
    return this.#client.reachable && ++this.#networkFailures >= 3;
  }

  /** Whether this loop is the first with this kind of failure. */
  #join(kind: string): boolean {
    if (this.#kinds?.has(kind)) return false;
    (this.#kinds ??= new Set()).add(kind);
    const others = this.#counts.get(kind) ?? 0;
    this.#counts.set(kind, others + 1);
    return others === 0;
  }

  /** Whether this loop was the last with one of its kinds of failure. */
  #leave(): boolean {
    let wasLast = false;
    for (const kind of this.#kinds ?? []) {
      const others = (this.#counts.get(kind) ?? 1) - 1;
      if (others > 0) this.#counts.set(kind, others);
      else wasLast = this.#counts.delete(kind);
    }
    this.#kinds = undefined;
    return wasLast;
  }
}
