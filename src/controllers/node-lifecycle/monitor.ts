/** Judges the nodes' health, and which of them may be tainted. It does no I/O, and knows only the clock that it is given. */

import { type Node, nodeCondition, RateLimitedTimedQueue } from "../../exports/kube.ts";
import { obtain } from "../../exports/sdk.ts";
import type { LifecycleOptions } from "./options.ts";
import { hasOutageTaint } from "./taints.ts";
import { isPartlyDisrupted, isUncounted, taintRate, zoneOf, type ZoneCount } from "./zones.ts";

export const holds = {
  AllNodesDown: "No node is Ready, which more likely is a fault of the control plane or its network.",
  AllNodesLate: "No node has been heard lately.",
  Recovering: "The cluster is coming back from an outage, and this node has its grace period to follow.",
  ZoneDisrupted: "Too many nodes of its zone are not Ready.",
  RateLimited: "Other nodes of its zone go first.",
};
export type Hold = keyof typeof holds;

export interface Watched {
  name: string;
  node: Node;
  /** Undefined until the node has reported. */
  ready: string | undefined;
  zone: string;
  isCounted: boolean;
  graceMs: number;
  heardAt: number;
  /** Its turn for a NoExecute taint has come, or it has one. */
  mayTaint: boolean;
  /** Why it has not. */
  held: Hold | undefined;
}

export class Monitor {
  readonly nodes = new Map<string, Watched>();
  isAllDown = false;
  readonly #options: LifecycleOptions;
  readonly #now: () => number;
  /** By node. A Lease may be seen before its node. */
  readonly #renewals = new Map<string, string>();
  readonly #zones = new Map<string, RateLimitedTimedQueue>();
  /** When an outage, ours or that of all nodes, was last seen. */
  #troubleAt = -Infinity;

  constructor(options: LifecycleOptions, now: () => number) {
    [this.#options, this.#now] = [options, now];
  }

  /** Any change of a heartbeat counts, so a node's clock may be wrong, and may step back. */
  observe(node: Node): Watched {
    const { name = "", labels } = node.metadata ?? {};
    const before = this.nodes.get(name);
    const condition = nodeCondition(node, "Ready");
    const ready = condition?.status;
    const last = before && nodeCondition(before.node, "Ready");
    const isNews =
      !before ||
      (ready !== "Unknown" && (condition?.lastHeartbeatTime !== last?.lastHeartbeatTime || ready !== last?.status));
    const own = this.#options.timers.find(({ nodeSelector }) =>
      Object.entries(nodeSelector).every(([key, value]) => labels?.[key] === value),
    );
    const timer = ready === undefined ? "startupGracePeriod" : "gracePeriod";
    const watched: Watched = {
      name,
      node,
      ready,
      zone: zoneOf(labels),
      isCounted: !isUncounted(labels),
      graceMs: own?.[timer] ?? this.#options[timer],
      heardAt: isNews ? this.#now() : before.heardAt,
      mayTaint: ready !== "True" && !this.isAllDown && ((before?.mayTaint ?? false) || hasOutageTaint(node)),
      held: ready === "True" ? undefined : before?.held,
    };
    if (before && (ready === "True" || watched.mayTaint || before.zone !== watched.zone))
      this.#zones.get(before.zone)?.remove(name);
    this.nodes.set(name, watched);
    return watched;
  }

  /** Says whether it was news. */
  observeLease(name: string, renewTime: string | undefined): boolean {
    if (renewTime === undefined || renewTime === this.#renewals.get(name)) return false;
    this.#renewals.set(name, renewTime);
    const watched = this.nodes.get(name);
    if (watched) watched.heardAt = this.#now();
    return true;
  }

  forgetLease(name: string): void {
    this.#renewals.delete(name);
  }

  forget(name: string): void {
    this.#zones.get(this.nodes.get(name)?.zone ?? "")?.remove(name);
    this.nodes.delete(name);
  }

  /** We could not have heard the nodes, so their silence says nothing. Each gets its whole grace period again. */
  doubt(): void {
    this.#troubleAt = this.#now();
  }

  isSilent({ ready, heardAt, graceMs }: Watched): boolean {
    return ready !== "Unknown" && this.#now() - Math.max(heardAt, this.#troubleAt) > graceMs;
  }

  /** Whether no pod may be removed from the node for its taints, or for a timeout. */
  isEvictionHeld({ graceMs }: Watched): boolean {
    return this.isAllDown || this.#now() - this.#troubleAt < graceMs;
  }

  /** Gives the nodes that are silent, or whose verdict has changed. */
  pass(): string[] {
    const counts = this.#count();
    const total = [...counts.values()].reduce((sum, { ready }) => sum + ready, 0);
    const wasAllDown = this.isAllDown;
    // Beside kube-controller-manager we see only some of the nodes.
    this.isAllDown = this.#options.mode === "replace" && total === 0 && counts.size > 0;
    if (wasAllDown && !this.isAllDown) this.doubt();
    const now = this.#now();
    const isLate = !this.#some(({ ready, heardAt, graceMs }) => ready === "True" && now - heardAt <= graceMs / 2);
    const general = this.isAllDown ? "AllNodesDown" : isLate ? "AllNodesLate" : undefined;
    const changed = new Set<string>();
    const waiting: Watched[] = [];
    for (const watched of this.nodes.values()) {
      if (this.isSilent(watched) || (wasAllDown !== this.isAllDown && watched.ready !== "True"))
        changed.add(watched.name);
      if (this.isAllDown) watched.mayTaint = false;
      if (
        this.#options.mode === "beside" ||
        watched.ready === "True" ||
        watched.ready === undefined ||
        watched.mayTaint
      )
        continue;
      const hold = general ?? (this.isEvictionHeld(watched) ? "Recovering" : undefined);
      if (hold) this.#zones.get(watched.zone)?.remove(watched.name);
      else this.#queueOf(watched.zone).add(watched.name);
      if (!hold) waiting.push(watched);
      else if (this.#setHold(watched, hold)) changed.add(watched.name);
    }
    const countOf = (zone: string): ZoneCount => counts.get(zone) ?? { ready: 0, notReady: 0 };
    for (const [zone, queue] of this.#zones) queue.setRate(taintRate(countOf(zone), this.#options));
    for (const name of this.admit()) changed.add(name);
    for (const watched of waiting) {
      const hold = isPartlyDisrupted(countOf(watched.zone), this.#options) ? "ZoneDisrupted" : "RateLimited";
      if (!watched.mayTaint && this.#setHold(watched, hold)) changed.add(watched.name);
    }
    return [...changed];
  }

  /** Gives the nodes whose turn for a NoExecute taint has come. Call it more often than `pass`, for rates above that. */
  admit(): string[] {
    const admitted: string[] = [];
    for (const queue of this.#zones.values()) {
      void queue.try((name) => {
        const watched = this.nodes.get(name);
        if (!watched || this.isEvictionHeld(watched)) return;
        [watched.mayTaint, watched.held] = [true, undefined];
        admitted.push(name);
      });
    }
    return admitted;
  }

  #setHold(watched: Watched, hold: Hold): boolean {
    const isNew = watched.held !== hold;
    watched.held = hold;
    return isNew;
  }

  #some(predicate: (watched: Watched) => boolean): boolean {
    for (const watched of this.nodes.values()) if (predicate(watched)) return true;
    return false;
  }

  /** Where no node is counted, all are: it is still true that all may be down. */
  #count(): Map<string, ZoneCount> {
    const counts = new Map<string, ZoneCount>();
    const countsAll = !this.#some(({ isCounted }) => isCounted);
    for (const { zone, ready, isCounted } of this.nodes.values()) {
      if (!isCounted && !countsAll) continue;
      obtain(counts, zone, () => ({ ready: 0, notReady: 0 }))[ready === "True" ? "ready" : "notReady"]++;
    }
    return counts;
  }

  #queueOf(zone: string): RateLimitedTimedQueue {
    const { evictionRate: rate } = this.#options;
    // `admit` comes ten times in a second.
    const burst = Math.max(1, rate / 10);
    return obtain(this.#zones, zone, () => new RateLimitedTimedQueue({ rate, burst, now: this.#now }));
  }
}
