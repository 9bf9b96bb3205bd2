import { childController } from "../../async/abort.ts";
import { backoffMs, sleep } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import type { Logger } from "../../telemetry/log.ts";
import { isConflict, isNotFound } from "../api/errors.ts";
import { dropManagedFields } from "../api/managed-fields.ts";
import { leases, type ObjectRef } from "../api/resources.ts";
import { microTimestamp } from "../api/time.ts";
import type { Lease, OwnerReference } from "../api/types.ts";
import type { KubeClient, RequestOptions } from "../client/client.ts";
import { FailureLog } from "./failure-log.ts";

export interface LeaseOptions {
  namespace: string;
  name: string;
  identity: string;
  durationMs: number;
  log: Logger;
  labels?: Record<string, string>;
  /** Others could do the holder's job, so it must stop when it cannot renew. */
  fenced?: boolean;
  /** Says that the Lease's holder is known to have stopped acting, so its time need not be waited for. */
  isAbandoned?(lease: Lease): boolean;
}

/** Says true if the Lease may be taken as it was found. Otherwise it waits until that is worth asking again. */
export type Turn = (found: Lease | undefined, signal: AbortSignal) => Promise<boolean>;

export const nodeLeaseNamespace = "kube-node-lease";

/**
 * Of a fenced Lease's duration: when its holder stops, counted from the start of its last renewal, and when another may
 * start, counted from seeing that renewal. The gap is for acts under way, and the rest lets a successor be in time.
 */
const fenceShare = 0.7;
export const takeoverShare = 0.85;

/** For people to read. It trusts the holder's clock, which no decision may. */
export function isLive({ spec }: Lease, nowMs: number): boolean {
  return (
    Boolean(spec?.holderIdentity) &&
    Date.parse(spec?.renewTime ?? "") + (spec?.leaseDurationSeconds ?? 0) * 1000 > nowMs
  );
}

export class LeaseLostError extends Error {
  override readonly name = "LeaseLostError";
  readonly holder: string;

  constructor({ namespace, name }: ObjectRef, holder: string) {
    super(`the Lease ${namespace}/${name} is now held by ${holder}`);
    this.holder = holder;
  }
}

const releaseTimeoutMs = 2000;
/** Renewals go out together at these, since waking up costs a process more than a request does. */
const ticksPerPeriod = 50;

/** Holds one Lease. Every write names the version that it replaces, so two holders cannot both win. */
export class LeaseHolder {
  readonly #client: KubeClient;
  readonly #options: LeaseOptions;
  readonly #ref: ObjectRef;
  readonly #periodMs: number;
  readonly #failureLog: FailureLog;
  /** The Lease as we last wrote it. */
  #held: Lease | undefined;
  #renewedAt = -Infinity;
  /** The same by the wall clock, which alone goes on while the host is suspended. */
  #renewedOn = -Infinity;

  constructor(client: KubeClient, options: LeaseOptions) {
    this.#client = client;
    this.#options = options;
    this.#ref = { namespace: options.namespace, name: options.name };
    this.#periodMs = options.durationMs / 4;
    this.#failureLog = new FailureLog(client, options.log, `hold a Lease in ${options.namespace}`);
  }

  /** Whether nobody else can have taken the Lease. One that is not fenced counts as ours until we hear otherwise. */
  get isSafe(): boolean {
    return this.#untilFenceMs() > 0;
  }

  /** Resolves once we hold the Lease, and rejects only with the signal's reason. */
  async acquire(signal: AbortSignal, turn: Turn = this.#afterExpiry()): Promise<void> {
    for (let failures = 0; !signal.aborted;) {
      try {
        const lease = await this.#client.find(leases, this.#ref, this.#request(signal));
        const isOurs = await turn(lease, signal);
        if (isOurs) await this.#write(lease, undefined, signal);
        this.#failureLog.recovered();
        if (isOurs) return;
        failures = 0;
      } catch (error) {
        await sleep(this.#failed(error, ++failures, signal), signal);
      }
    }
    this.#failureLog.close();
    signal.throwIfAborted();
  }

  /**
   * Renews until the signal aborts. Rejects with `LeaseLostError` if another takes the Lease. A fenced one also rejects
   * as soon as it is not safe, and any other is kept through any outage.
   */
  async keep(
    parent: AbortSignal,
    { ownerReferences }: { ownerReferences?: () => OwnerReference[] | undefined } = {},
  ): Promise<void> {
    const keeping = childController(parent);
    const { signal } = keeping;
    let fence: NodeJS.Timeout | undefined;
    const moveFence = (): void => {
      clearTimeout(fence);
      if (this.#options.fenced) fence = setTimeout(() => keeping.abort(), this.#untilFenceMs());
    };
    try {
      moveFence();
      for (let failures = 0, waitMs = this.#untilRenewalMs(); ;) {
        await sleep(waitMs, signal);
        if (parent.aborted) return;
        if (signal.aborted || !this.isSafe) throw new Error(`the Lease ${this.#ref.name} was not renewed in time`);
        try {
          await this.#renew(ownerReferences?.(), signal);
          moveFence();
          this.#failureLog.recovered();
          failures = 0;
          waitMs = this.#untilRenewalMs();
        } catch (error) {
          if (error instanceof LeaseLostError) throw error;
          waitMs = this.#failed(error, ++failures, signal);
        }
      }
    } finally {
      clearTimeout(fence);
      keeping.abort();
      this.#failureLog.close();
    }
  }

  /** Lets another take the Lease at once. Call it after `keep` has ended. Never rejects: the Lease expires anyway. */
  async release(): Promise<void> {
    const held = this.#held;
    if (!held) return;
    this.#held = undefined;
    const dueAt = performance.now() + releaseTimeoutMs;
    const request = (): RequestOptions => ({
      priority: "heartbeat",
      timeoutMs: Math.max(1, dueAt - performance.now()),
    });
    const clear = (lease: Lease): Promise<Lease> =>
      this.#client.update(leases, { ...lease, spec: { ...lease.spec, holderIdentity: undefined } }, request());
    try {
      await clear(held).catch(async (error: unknown) => {
        if (!isConflict(error)) throw error;
        // A renewal that was aborted on its way may still have landed.
        const lease = await this.#client.get(leases, this.#ref, request());
        if (lease.spec?.holderIdentity === this.#options.identity) await clear(lease);
      });
    } catch (error) {
      this.#options.log.debug({ lease: this.#ref.name, error: messageOf(error) }, "cannot release a Lease");
    }
  }

  /** Another's Lease is taken when it has stayed unchanged for its duration by our own clock: we cannot trust its times. */
  #afterExpiry(): Turn {
    let seen: { spec: string; holder: string; at: number } | undefined;
    return async (lease, signal) => {
      const holder = this.#otherHolder(lease);
      if (!lease || !holder || this.#options.isAbandoned?.(lease)) return true;
      const spec = JSON.stringify(lease.spec);
      const fields = { lease: this.#ref.name, holder };
      if (holder !== seen?.holder) this.#options.log.warn(fields, "another process holds this Lease; waiting");
      if (spec !== seen?.spec) seen = { spec, holder, at: performance.now() };
      const durationMs = (lease.spec?.leaseDurationSeconds ?? 0) * 1000 || this.#options.durationMs;
      const waitMs = Math.min(this.#periodMs, seen.at + durationMs - performance.now());
      if (waitMs > 0) await sleep(waitMs, signal);
      return waitMs <= 0;
    };
  }

  #untilFenceMs(): number {
    const { fenced, durationMs } = this.#options;
    const ageMs = Math.max(performance.now() - this.#renewedAt, Date.now() - this.#renewedOn);
    return fenced ? durationMs * fenceShare - ageMs : Infinity;
  }

  async #renew(owners: OwnerReference[] | undefined, signal: AbortSignal): Promise<void> {
    try {
      if (this.#held) return await this.#write(this.#held, owners, signal);
    } catch (error) {
      if (!isConflict(error) && !isNotFound(error)) throw error;
    }
    const lease = await this.#client.find(leases, this.#ref, this.#request(signal));
    const holder = this.#otherHolder(lease);
    if (!holder) return this.#write(lease, owners, signal);
    this.#held = undefined;
    throw new LeaseLostError(this.#ref, holder);
  }

  async #write(base: Lease | undefined, owners: OwnerReference[] | undefined, signal: AbortSignal): Promise<void> {
    const { identity, durationMs, labels } = this.#options;
    const [startedAt, startedOn] = [performance.now(), Date.now()];
    const now = microTimestamp(startedOn);
    const spec = { ...base?.spec, leaseDurationSeconds: Math.ceil(durationMs / 1000), renewTime: now };
    if (spec.holderIdentity !== identity) {
      spec.holderIdentity = identity;
      spec.acquireTime = now;
      spec.leaseTransitions = base ? (spec.leaseTransitions ?? 0) + 1 : 0;
    }
    // The server keeps the managed fields of an object that is sent without them.
    const metadata = { ...base?.metadata, ...this.#ref, managedFields: undefined };
    if (labels) metadata.labels = { ...metadata.labels, ...labels };
    if (owners) metadata.ownerReferences = owners;
    const lease = { ...base, metadata, spec };
    const request = this.#request(signal);
    this.#held = await (base
      ? this.#client.update(leases, lease, { ...request, asSent: true })
      : this.#client.create(leases, lease, request));
    dropManagedFields(this.#held);
    [this.#renewedAt, this.#renewedOn] = [startedAt, startedOn];
  }

  #otherHolder(lease: Lease | undefined): string | undefined {
    const holder = lease?.spec?.holderIdentity;
    return holder && holder !== this.#options.identity ? holder : undefined;
  }

  /** A request that hangs must leave time for another before the Lease expires. */
  #request(signal: AbortSignal): RequestOptions {
    return { signal, priority: "heartbeat", timeoutMs: Math.max(2000, this.#periodMs) };
  }

  #untilRenewalMs(): number {
    const dueAt = this.#renewedAt + this.#periodMs * (0.96 + Math.random() * 0.08);
    const tickMs = this.#periodMs / ticksPerPeriod;
    return Math.max(0, Math.round(dueAt / tickMs) * tickMs - performance.now());
  }

  /** Logs the failure, unless it is only a lost race, and returns the time to wait. */
  #failed(error: unknown, failures: number, signal: AbortSignal): number {
    if (!signal.aborted && !isConflict(error)) this.#failureLog.failed(error);
    return backoffMs({ initialMs: 200, maxMs: Math.min(7000, this.#periodMs / 2) }, failures);
  }
}
