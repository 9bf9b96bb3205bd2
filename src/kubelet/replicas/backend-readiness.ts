import { untilAborted } from "../../async/abort.ts";
import { Changes } from "../../async/changes.ts";
import { backoffMs, withDeadline } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import type { Logger } from "../../telemetry/log.ts";
import type { Members } from "./members.ts";

/** How a replica learns that it cannot serve an entry's nodes. */
export interface HealthChecks {
  /** Throws if it could not, whether or not it serves them now. */
  probe: ((signal: AbortSignal) => void | Promise<void>) | undefined;
  /** What its running backend shows. */
  trouble(this: void): string | undefined;
}

export interface BackendReadinessOptions extends HealthChecks {
  members: Members;
  durationMs: number;
  log: Logger;
  signal: AbortSignal;
  /** Called again and again while another replica can serve and this one cannot. */
  onShouldYield(): void;
}

/** Finds out whether this replica can serve an entry, tells the others, and says when one of them should. */
export class BackendReadiness {
  /** Why it cannot serve. */
  failure: string | undefined;
  /** Resolves once `failure` is known. */
  readonly assessed: Promise<void>;
  readonly #options: BackendReadinessOptions;
  readonly #changes = new Changes();
  #onAssessed!: () => void;
  #isDue = false;
  #failingSince = 0;
  #probeFailure: string | undefined;
  /** The first cause may be only a slow answer, so each new one is logged. */
  #toldFailure: string | undefined;
  /** A failure that only serving can show. It is held against the replica for a time, so that two do not take turns. */
  #record = { count: 0, until: 0, failure: "" };

  constructor(options: BackendReadinessOptions) {
    this.#options = options;
    this.assessed = new Promise((resolve) => (this.#onAssessed = resolve));
  }

  /** It cannot serve, and there is another that may. */
  get standsAside(): boolean {
    return this.failure !== undefined && this.#options.members.alive.some(({ canServe }) => canServe !== false);
  }

  /**
   * How long a replica that cannot serve leaves a Lease to the others. It does take it in the end, and soon enough to
   * keep the node from being `Unknown`. A Lease that was released has time for its holder's restart.
   */
  patienceMs(wasReleased: boolean): number {
    return this.failure === undefined ? 0 : this.#options.durationMs / (wasReleased ? 2 : 10);
  }

  /** The others have changed. */
  reassess(): void {
    this.#isDue = true;
    this.#changes.notify();
  }

  /** The replica stops its backend for another's sake. */
  yielded(): void {
    this.#failingSince = performance.now();
    if (this.#probeFailure !== undefined) return;
    const count = this.#record.count + 1;
    const forMs = backoffMs({ initialMs: 15 * this.#options.durationMs, maxMs: 3_600_000 }, count, 0);
    this.#record = { count, until: performance.now() + forMs, failure: this.failure ?? "" };
  }

  /** The replica starts its backend, which speaks for itself from now on. */
  resumed(): void {
    this.#record.until = 0;
    this.reassess();
  }

  async run(): Promise<void> {
    const { members, durationMs, signal } = this.#options;
    const roundMs = durationMs / 4;
    const deadlineMs = Math.max(2000, roundMs);
    // By then an outage that strikes every replica has been found and told by each.
    const settledMs = 2 * roundMs + deadlineMs;
    const able = (): string[] => members.alive.flatMap(({ identity, canServe }) => (canServe ? identity : []));
    await Promise.race([members.synced, untilAborted(signal)]);
    while (!signal.aborted) {
      // A failure counts only if it was found after the other's success, since the end of an outage reaches one first.
      const [startedAt, ableBefore] = [performance.now(), able()];
      this.#isDue = false;
      await this.#assess(deadlineMs);
      this.#onAssessed();
      const isLasting = this.failure !== undefined && startedAt - this.#failingSince >= settledMs;
      if (isLasting && able().some((identity) => ableBefore.includes(identity))) this.#options.onShouldYield();
      await this.#changes.until(() => this.#isDue, performance.now() + roundMs, signal);
    }
    this.#onAssessed();
  }

  async #assess(deadlineMs: number): Promise<void> {
    const { members, probe, trouble, log, signal } = this.#options;
    const hasCompany = members.alive.length > 0;
    const before = this.#probeFailure;
    // A replica that is alone has no choice to make, so its backend is spared the probes.
    if (probe && (hasCompany || before !== undefined)) {
      this.#probeFailure = await withDeadline(deadlineMs, signal, probe).then(() => undefined, messageOf);
    }
    if (signal.aborted) return;
    const recorded = performance.now() < this.#record.until ? this.#record.failure : undefined;
    const failure = this.#probeFailure ?? trouble() ?? recorded;
    // A backend needs a moment to notice that an outage is over.
    const hasRecovered = before !== undefined && this.#probeFailure === undefined;
    if (this.failure === undefined || hasRecovered) this.#failingSince = performance.now();
    this.failure = failure;
    members.show(failure === undefined);
    if (failure !== undefined && hasCompany && failure !== this.#toldFailure) {
      log.warn({ error: failure }, "this replica cannot serve the nodes, and leaves them to any that can");
      this.#toldFailure = failure;
    } else if (failure === undefined && this.#toldFailure !== undefined) {
      log.info({}, "this replica is ready to serve the nodes again");
      this.#toldFailure = undefined;
    }
  }
}
