import { backoffMs, sleep } from "../../async/time.ts";
import { entryLabel } from "../../kube/api/nodes.ts";
import { LeaseWatch, type SeenLease } from "../../kube/runtime/lease-watch.ts";
import { nodeLeaseNamespace, takeoverShare, type Turn } from "../../kube/runtime/lease.ts";
import { BackendReadiness, type HealthChecks } from "./backend-readiness.ts";
import { surplus, wantsMore } from "./balance.ts";
import { Members, type MembersOptions } from "./members.ts";

export interface SharedNode {
  readonly name: string;
  readonly isInApi: boolean;
  holds(): boolean;
  /** Stops serving the node, and then releases its Lease. */
  handOver(): void;
  heldElsewhere(): void;
}

const maxMovesAtOnce = 50;

/** Spreads one entry's nodes over its replicas. A replica that has too many lets some go, and those with few take them. */
export class ReplicaGroup {
  readonly readiness: BackendReadiness;
  readonly #options: Omit<MembersOptions, "onChange">;
  readonly #members: Members;
  readonly #leases: LeaseWatch;
  readonly #nodes = new Set<SharedNode>();
  /** Held, or being taken. The latest is last. */
  readonly #mine = new Set<SharedNode>();
  /** Given up, and not yet taken by another. */
  readonly #offered = new Set<SharedNode>();
  /** The holders that the log has named since the members last changed. */
  readonly #named = new Set<string>();
  /** What the others hold, but for those that cannot serve. */
  #loads: number[] = [];
  /** Offers that nobody took are repeated ever more rarely: the others may not know these nodes. */
  #refusals = { count: 0, until: 0 };

  constructor(options: Omit<MembersOptions, "onChange">, checks: HealthChecks) {
    const { client, group, identity, log, signal } = options;
    this.#options = options;
    const selection = { namespace: nodeLeaseNamespace, labelSelector: `${entryLabel}=${group}` };
    this.#leases = new LeaseWatch(client, { ...selection, identity, log, signal });
    this.#members = new Members({
      ...options,
      onChange: () => {
        this.#refusals = { count: 0, until: 0 };
        this.#named.clear();
        this.#leases.start();
        this.#recount();
        this.readiness.reassess();
      },
    });
    this.readiness = new BackendReadiness({
      ...options,
      ...checks,
      members: this.#members,
      onShouldYield: () => this.#yield(),
    });
  }

  tellHolder(node: string, message: string): void {
    this.#members.send(node, message);
  }

  /** Gives what the node's Lease is acquired with, each time, until `leave`. */
  join(node: SharedNode): Turn {
    this.#nodes.add(node);
    const turn = this.#leases.turnFor(
      node.name,
      (seen) => this.#patienceMs(node, seen),
      (holder) => {
        if (!this.#named.has(holder)) this.#options.log.info({ holder }, "another replica holds some of the nodes");
        this.#named.add(holder);
        this.#offered.delete(node);
        node.heldElsewhere();
      },
    );
    return async (found, signal) => {
      this.#mine.delete(node);
      if (!(await turn(found, signal))) return false;
      this.#mine.add(node);
      if (this.#offered.delete(node)) this.#refused();
      return true;
    };
  }

  leave(node: SharedNode): void {
    for (const set of [this.#nodes, this.#mine, this.#offered]) set.delete(node);
    this.#leases.forget(node.name);
  }

  /** Resolves once the signal has aborted, and the others know. */
  async run(): Promise<void> {
    const { durationMs, signal } = this.#options;
    const showing = Promise.all([this.#members.run(), this.readiness.run()]);
    while (!signal.aborted) {
      await sleep(Math.min(1000, durationMs / 8), signal);
      if (!signal.aborted) this.#rebalance();
    }
    await showing;
  }

  #patienceMs(node: SharedNode, { lease, deleted }: SeenLease): number {
    const { durationMs } = this.#options;
    // Somebody has deleted the Lease under its holder, who goes on until its next renewal.
    if (!lease && node.isInApi && this.#members.alive.length > 0) return durationMs * takeoverShare;
    if (this.readiness.standsAside) return this.readiness.patienceMs(!lease?.spec?.holderIdentity);
    // Otherwise it means that its holder has removed the node, which our provider is about to learn.
    if (deleted || this.#offered.has(node)) return durationMs / 4;
    return wantsMore(this.#mine.size, this.#loads, this.#nodes.size) ? 0 : Math.min(500, durationMs / 10);
  }

  #recount(): void {
    const able = this.#members.alive.filter(({ canServe }) => canServe !== false);
    const loads = new Map(able.map(({ identity }) => [identity, 0]));
    if (loads.size + this.#loads.length === 0) return;
    for (const { name } of this.#nodes) {
      const holder = this.#leases.get(name)?.holder ?? "";
      const load = loads.get(holder);
      if (load !== undefined) loads.set(holder, load + 1);
    }
    const isRegrouped = loads.size !== this.#loads.length;
    this.#loads = [...loads.values()];
    if (isRegrouped) this.#leases.reconsider();
  }

  #rebalance(): void {
    this.#recount();
    const held = this.#loads.reduce((sum, load) => sum + load, this.#mine.size);
    const isSettled = held === this.#nodes.size && this.#members.alive.every(({ isProven }) => isProven);
    if (!isSettled || performance.now() < this.#refusals.until) return;
    // One that cannot serve waits until it is known whether the others can.
    if (this.readiness.failure === undefined)
      this.#handOver(Math.min(maxMovesAtOnce, surplus(this.#mine.size, this.#loads)));
  }

  #yield(): void {
    if (performance.now() >= this.#refusals.until) this.#handOver(this.#mine.size);
  }

  #handOver(count: number): void {
    if (count === 0) return;
    this.#options.log.info({ nodes: count }, "handing nodes over to other replicas");
    for (const node of [...this.#mine].filter((one) => one.holds()).slice(-count)) {
      this.#mine.delete(node);
      this.#offered.add(node);
      node.handOver();
    }
  }

  #refused(): void {
    const now = performance.now();
    if (now < this.#refusals.until) return;
    const count = this.#refusals.count + 1;
    this.#refusals = {
      count,
      until: now + backoffMs({ initialMs: this.#options.durationMs, maxMs: 3_600_000 }, count),
    };
  }
}
