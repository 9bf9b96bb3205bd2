import type { Settings } from "../api/settings.ts";
import type { Blocker, Rules } from "../lifecycle/rules.ts";
import type { PodDraft } from "../plan/draft.ts";
import { liveSuccessor, type Slot } from "./slot.ts";

/**
 * A set's `maxUnavailable`. It counts pods that are stored as available, never those that the plan makes so. What a
 * scale-in removes neither counts nor costs.
 */
export class Budget {
  readonly #rules: Rules;
  /** For each pod that counts, the pods that stand for the same replica. */
  readonly #peers = new Map<PodDraft, PodDraft[]>();
  #room = Infinity;

  constructor(rules: Rules) {
    this.#rules = rules;
  }

  open(slots: Iterable<Slot>, { replicas, maxUnavailable }: Settings): void {
    this.#room = maxUnavailable - replicas;
    for (const slot of slots) {
      if (slot.origin || slot.isVictim) continue;
      const pods = [slot.pod, liveSuccessor(slot)?.pod].filter((pod) => pod !== undefined);
      for (const pod of pods) this.#peers.set(pod, pods);
      if (pods.some(({ stored }) => this.#rules.isServing(stored))) this.#room++;
    }
  }

  /** 1 if a replica would go out of service with the pod. */
  costOf(pod: PodDraft): number {
    const serving = this.#peers.get(pod)?.filter(({ stored }) => this.#rules.isServing(stored));
    return serving?.length === 1 && serving[0] === pod ? 1 : 0;
  }

  blockerOf(pod: PodDraft): Blocker | undefined {
    if (this.#room >= 1 || this.costOf(pod) === 0) return undefined;
    return { reason: "MaxUnavailable", message: "waits until maxUnavailable has room" };
  }

  spend(cost: number): void {
    this.#room -= cost;
  }
}
