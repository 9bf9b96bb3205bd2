import { backoffMs, type Cause, grouped, messageOf, PodRefusedError } from "../../../exports/sdk.ts";
import type { Allocations } from "../allocations.ts";
import { whyQueued } from "../job-facts.ts";
import type { JobServices, MemberPod } from "../member-pod.ts";
import type { PoolOptions } from "../options.ts";
import { type Candidate, stillWaits } from "./candidate.ts";
import { freeGpus, pack, type Room, without } from "./packing.ts";
import { type PoolKind, poolRequest, type PoolRequest } from "./pool-request.ts";
import type { SharedAllocation } from "./shared-allocation.ts";

interface Waiter extends Candidate, PoolRequest {
  /** By `performance.now`. */
  since: number;
  told?: string;
}

/** Why no allocation of a kind is asked for now. */
interface Setback {
  message: string;
  failures: number;
  /** By `performance.now`. */
  until: number;
  /** Slurm takes no such job, so the pods get their own. */
  isRefusal?: boolean;
}

const backoff = { initialMs: 5000, maxMs: 300_000 };
const refusalMs = 600_000;
/** A pod that gets its place sooner is spared a write of its status. */
const silentMs = 2000;
/** For an offer's way to its agent, which goes by another clock. */
const sparedSeconds = 3;
/** An allocation that fails sooner counts as a failure, whatever it has run. */
const steadyMs = 60_000;

/** Asks for allocations as pods wait, packs the pods into them, and gives back those that nobody needs. */
export class Pool {
  readonly #options: PoolOptions;
  readonly #services: JobServices;
  readonly #allocations: Allocations;
  /** In the order of their turns. */
  readonly #waiting = new Map<MemberPod, Waiter>();
  /** By kind. */
  readonly #setbacks = new Map<string, Setback>();
  /** By kind, the time that the last new allocation had for pods. A site may cut a limit, and a prologue use it up. */
  readonly #granted = new Map<string, { seconds: number; until: number }>();
  readonly #unmeasured = new Set<SharedAllocation>();
  /** Those that this farlet has seen alive, and the last time that each was known not to have started. */
  readonly #followed = new Map<SharedAllocation, number>();

  constructor(options: PoolOptions, allocations: Allocations, services: JobServices) {
    this.#options = options;
    this.#allocations = allocations;
    this.#services = services;
  }

  get isWaitedFor(): boolean {
    return this.#waiting.size > 0;
  }

  /** Gives false for a pod that needs a job of its own. */
  take(candidate: Candidate): boolean {
    const { context } = this.#services;
    const { member } = candidate;
    const request = poolRequest(candidate, this.#options, context.options);
    const setback = request && this.#setbackOf(request.kind);
    if (setback?.isRefusal)
      context.event(member.workload.uid, { type: "Warning", reason: "PoolRefused", message: setback.message });
    if (!request || setback?.isRefusal || this.#isTooLong(request)) {
      this.#waiting.delete(member);
      return false;
    }
    this.#waiting.set(member, {
      ...candidate,
      ...request,
      since: this.#waiting.get(member)?.since ?? performance.now(),
    });
    return true;
  }

  remove(member: MemberPod): void {
    this.#waiting.delete(member);
  }

  /** `outage` is why Slurm cannot be asked. Allocations that run take pods all the same. */
  review(outage: string | undefined): void {
    for (const [member, waiter] of this.#waiting) if (!stillWaits(waiter)) this.#waiting.delete(member);
    const alive = this.#allocations.shared().filter(({ record, isAlive }) => record.pool && isAlive);
    this.#follow(alive);
    const ofKind = (id: string): SharedAllocation[] =>
      alive.filter(({ record, takesPods }) => record.pool?.kind === id && takesPods);
    // The kind that has fewest gets the next allocation.
    const queues = [...grouped(this.#waiting.values(), ({ kind }) => [kind.id])].sort(
      ([a], [b]) => ofKind(a).length - ofKind(b).length,
    );
    const began = performance.now();
    let [spare, lacking] = [this.#options.max - alive.length, 0];
    for (const [id, waiters] of queues) {
      const { kind } = waiters[0] as Waiter;
      const running = ofKind(id).filter((one) => this.#secondsLeft(one) !== undefined);
      const coming = ofKind(id).filter((one) => !running.includes(one));
      const rest = this.#place(waiters, running);
      const fresh = { fresh: kind.room, most: this.#options.max };
      const needed = new Set(
        pack(
          rest.map(({ need }) => need),
          [],
          fresh,
        ).filter((index) => index !== undefined),
      ).size;
      for (const one of coming.slice(0, needed)) one.neededAt = performance.now();
      const missing = outage || this.#setbackOf(kind) ? 0 : needed - coming.length;
      for (let count = 0; count < missing; count++) {
        if (spare-- > 0) this.#grow(kind);
        else lacking++;
      }
      this.#explain(rest, this.#whyWaiting(kind, coming[0], outage, spare <= 0));
    }
    // Those that are already on their way out will make room.
    lacking -= alive.filter((one) => !one.takesPods && one.live().length === 0).length;
    for (const one of alive) {
      if (!one.takesPods || one.neededAt >= began || one.live().length > 0) continue;
      if (lacking-- > 0 || (!one.hasBegun && began - one.neededAt > this.#options.idle)) one.release();
    }
  }

  /** Gives those that are left. */
  #place(waiters: Waiter[], running: SharedAllocation[]): Waiter[] {
    const rooms = running.map((one): Room => {
      const left = without(
        one.record.room as Room,
        one.live().map(({ ticket }) => ticket.size),
      );
      return { ...left, seconds: this.#secondsLeft(one) ?? 0 };
    });
    const places = pack(
      waiters.map(({ need }) => need),
      rooms,
    );
    return waiters.filter(({ member, need: { seconds, ...size }, limitSeconds }, index) => {
      const allocation = running[places[index] ?? -1];
      if (!allocation) return true;
      const gpus = freeGpus(
        size.gpus,
        allocation.live().flatMap(({ ticket }) => ticket.gpus ?? []),
      );
      const folder = member.supervisor.client.folder.path;
      this.#waiting.delete(member);
      allocation.offer(member, { version: 1, folder, slot: 0, size, gpus, needsSeconds: seconds, limitSeconds });
      return false;
    });
  }

  /** Undefined for one that cannot be given pods yet. */
  #secondsLeft(allocation: SharedAllocation): number | undefined {
    const { job, hasBegun, record } = allocation;
    const queuedAt = this.#followed.get(allocation) ?? -Infinity;
    if (!hasBegun) return undefined;
    if (typeof job === "object" && job.state === "RUNNING" && job.endTime)
      return (job.endTime - Date.now()) / 1000 - sparedSeconds;
    if (typeof job === "object" && job.state !== "PENDING" && job.state !== "CONFIGURING") return 0;
    const left = (record.pool?.seconds ?? 0) - (performance.now() - queuedAt) / 1000 - sparedSeconds;
    return left > -Infinity ? left : undefined;
  }

  /** Notes which allocations still wait, and how each one ended. */
  #follow(alive: SharedAllocation[]): void {
    for (const one of alive) {
      const isQueued = typeof one.job === "object" && one.job.state === "PENDING";
      this.#followed.set(one, isQueued ? one.askedAt : (this.#followed.get(one) ?? -Infinity));
      const reason = one.takesPods && one.whyNeverStarts;
      if (!reason) continue;
      one.release();
      const why = `Slurm can never start the pool's job ${one.id}, as its partition is now: ${reason}.`;
      this.#refuse(one.record.pool?.kind ?? "", why);
    }
    for (const one of this.#unmeasured) this.#measure(one);
    for (const [one, queuedAt] of this.#followed) {
      if (one.isAlive) continue;
      this.#followed.delete(one);
      const { job, record, id, output, hasRunPods } = one;
      const kind = record.pool?.kind ?? "";
      const state = typeof job === "object" ? job.state : "gone";
      const isSteady = state === "COMPLETED" || performance.now() - queuedAt > steadyMs;
      if (hasRunPods && isSteady) this.#setbacks.delete(kind);
      else if (id && [...this.#waiting.values()].some((waiter) => waiter.kind.id === kind))
        this.#fail(
          kind,
          `Its last allocation, Slurm job ${id}, was soon ${state}. ${output.trim().slice(-500)}`.trim(),
        );
    }
  }

  #measure(allocation: SharedAllocation): void {
    const { job, isAlive, hasBegun, record } = allocation;
    const seconds = hasBegun && typeof job === "object" && job.state === "RUNNING" && this.#secondsLeft(allocation);
    if (seconds || !isAlive) this.#unmeasured.delete(allocation);
    if (!seconds) return;
    this.#granted.set(record.pool?.kind ?? "", { seconds, until: performance.now() + refusalMs });
    for (const waiter of this.#waiting.values()) if (this.#isTooLong(waiter)) waiter.member.resync();
  }

  #isTooLong({ kind, need }: PoolRequest): boolean {
    const { seconds = Infinity, until = 0 } = this.#granted.get(kind.id) ?? {};
    return need.seconds > seconds && performance.now() < until;
  }

  #grow({ id, sbatch, room, seconds }: PoolKind): void {
    const idleSeconds = this.#options.idle / 1000;
    const allocation = this.#allocations.plan({ idleSeconds, room, pool: { kind: id, seconds } });
    this.#followed.set(allocation, performance.now());
    this.#unmeasured.add(allocation);
    allocation.start("pool", [sbatch]).catch((error: unknown) => {
      if (error instanceof PodRefusedError) this.#refuse(id, error.message);
      else this.#fail(id, messageOf(error));
    });
  }

  #refuse(id: string, why: string): void {
    const message = `The pod gets a job of its own, and none of the pool's. ${why}`;
    this.#services.context.log.warn({ error: why }, "cannot get an allocation for the pool");
    this.#setbacks.set(id, { message, failures: 0, until: performance.now() + refusalMs, isRefusal: true });
    for (const { member, kind } of this.#waiting.values()) if (kind.id === id) member.resync();
  }

  /** Allocations that fail together count once. */
  #fail(kind: string, message: string): void {
    const { failures: before = 0, until = 0 } = this.#setbacks.get(kind) ?? {};
    if (performance.now() < until) return;
    const failures = before + 1;
    this.#setbacks.set(kind, { message, failures, until: performance.now() + backoffMs(backoff, failures, 0) });
  }

  #setbackOf({ id }: PoolKind): Setback | undefined {
    const setback = this.#setbacks.get(id);
    return setback && performance.now() < setback.until ? setback : undefined;
  }

  #whyWaiting(kind: PoolKind, next: SharedAllocation | undefined, outage: string | undefined, isFull: boolean): Cause {
    const queued = next?.id && whyQueued(next.id, next.job)?.message;
    const why =
      outage ??
      this.#setbackOf(kind)?.message ??
      queued ??
      (isFull && `It has all the allocations that "max: ${this.#options.max}" allows.`);
    return { reason: "WaitingForPool", message: `The pod waits for room in the pool.${why ? ` ${why}` : ""}` };
  }

  #explain(waiters: Waiter[], cause: Cause): void {
    for (const waiter of waiters) {
      if (waiter.told === cause.message || performance.now() - waiter.since < silentMs) continue;
      waiter.told = cause.message;
      waiter.member.showWaiting(cause);
    }
  }
}
