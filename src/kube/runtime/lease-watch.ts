import { Changes } from "../../async/changes.ts";
import type { Logger } from "../../telemetry/log.ts";
import { isOlderVersion } from "../api/equality.ts";
import { leases } from "../api/resources.ts";
import type { Lease } from "../api/types.ts";
import type { KubeClient, Selection } from "../client/client.ts";
import { Informer } from "./informer.ts";
import { takeoverShare, type Turn } from "./lease.ts";

export interface SeenLease {
  holder: string | undefined;
  /** When it last changed, by our own clock. */
  at: number;
  /** Whether it was there, and is no more. */
  deleted: boolean;
  lease: Lease | undefined;
}

export interface LeaseWatchOptions extends Selection {
  identity: string;
  log: Logger;
  signal: AbortSignal;
}

/** Tells those who wait for fenced Leases when their turn has come. It watches only once somebody has had to wait. */
export class LeaseWatch {
  readonly #options: LeaseWatchOptions;
  readonly #informer: Informer<Lease>;
  readonly #seen = new Map<string, SeenLease>();
  readonly #waiting = new Map<string, Changes>();
  #isStarted = false;

  constructor(client: KubeClient, options: LeaseWatchOptions) {
    this.#options = options;
    this.#informer = new Informer(client, leases, {
      ...options,
      onRelist: () => this.#startOver(),
      onChange: (lease) => this.#observe(lease.metadata?.name ?? "", lease),
      onDelete: ({ metadata: { name = "" } = {} }) =>
        this.#waiting.has(name) ? this.#observe(name, undefined) : this.forget(name),
    });
  }

  start(): void {
    if (!this.#isStarted) void this.#informer.run(this.#options.signal);
    this.#isStarted = true;
  }

  get(name: string): SeenLease | undefined {
    return this.#seen.get(name);
  }

  forget(name: string): void {
    this.#seen.delete(name);
  }

  /** What `patienceMs` depends on has changed. */
  reconsider(): void {
    for (const changes of this.#waiting.values()) changes.notify();
  }

  /** `patienceMs` is how long a Lease that is free is left to others. `onWait` hears who has it meanwhile. */
  turnFor(name: string, patienceMs: (seen: SeenLease) => number, onWait: (holder: string) => void): Turn {
    const dueAt = (): number => {
      const seen = this.#seen.get(name);
      if (!seen || seen.holder === this.#options.identity) return 0;
      const heldMs = seen.holder ? (seen.lease?.spec?.leaseDurationSeconds ?? 40) * 1000 * takeoverShare : 0;
      return seen.at + heldMs + patienceMs(seen);
    };
    let overtaking: Lease | undefined;
    return async (found, signal) => {
      const known = this.#seen.get(name)?.lease;
      if (found && isOlderVersion(found.metadata?.resourceVersion, known?.metadata?.resourceVersion)) {
        // The watch may have overtaken one read. If the next is older too, etcd has been restored.
        const isRestored = overtaking === known;
        overtaking = known;
        if (!isRestored) return false;
        this.forget(name);
      }
      this.#observe(name, found);
      if (dueAt() <= performance.now()) return true;
      this.start();
      const changes = new Changes();
      this.#waiting.set(name, changes);
      const tell = (): void => {
        const holder = this.#seen.get(name)?.holder;
        if (holder && holder !== this.#options.identity) onWait(holder);
      };
      await changes.until(tell, dueAt, signal);
      this.#waiting.delete(name);
      return false;
    };
  }

  #startOver(): void {
    for (const seen of this.#seen.values()) {
      seen.lease &&= { ...seen.lease, metadata: { ...seen.lease.metadata, resourceVersion: undefined } };
    }
  }

  #observe(name: string, lease: Lease | undefined): void {
    const before = this.#seen.get(name);
    if (lease && isOlderVersion(lease.metadata?.resourceVersion, before?.lease?.metadata?.resourceVersion)) return;
    if (before && JSON.stringify(before.lease?.spec) === JSON.stringify(lease?.spec)) return;
    const holder = lease?.spec?.holderIdentity || undefined;
    this.#seen.set(name, { holder, at: performance.now(), deleted: !lease && before !== undefined, lease });
    this.#waiting.get(name)?.notify();
  }
}
