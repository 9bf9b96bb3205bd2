import type { Pod } from "../../kube/api/types.ts";
import type { PodRecord, PodSet } from "./pod-record.ts";
import { claimNameOf } from "./resolve/claim.ts";

const recheckMs = 500;

/** Which pods of all nodes use which claims, so that one with `ReadWriteOncePod` goes to no second pod. */
export class ClaimUsers {
  readonly #users = new Map<string, Set<PodRecord>>();
  readonly #waiting = new Map<string, Set<PodRecord>>();
  /** The claims that each pod uses or waits for. */
  readonly #claims = new Map<PodRecord, Set<string>>();
  readonly #rechecks = new WeakSet<PodRecord>();
  readonly #sets: Iterable<PodSet>;

  constructor(sets: Iterable<PodSet>) {
    this.#sets = sets;
  }

  /** A pod that has started keeps its claims, whoever else has them. */
  adopt(record: PodRecord, pod: Pod): void {
    for (const volume of pod.spec.volumes ?? []) {
      if (volume.persistentVolumeClaim ?? volume.ephemeral) this.#note(this.#users, record, claimNameOf(volume, pod));
    }
  }

  /** Whether the pod has the claim. If not, it is synced when that may have changed. */
  takeAlone(record: PodRecord, claim: string): boolean {
    const users = this.#users.get(keyOf(record, claim));
    if (users?.has(record)) return true;
    if (record.stopped) return false;
    const { set, workload } = record;
    if (set.home.isFarletStarting || [...this.#sets].some(({ room }) => room.hasStrayIn(workload.namespace))) {
      // Not every workload that may have the claim is known yet.
      if (!this.#rechecks.has(record)) {
        setTimeout(() => this.#rechecks.delete(record) && !record.stopped && set.sync(record), recheckMs).unref();
      }
      this.#rechecks.add(record);
      return false;
    }
    this.#note(users ? this.#waiting : this.#users, record, claim);
    return !users;
  }

  release(record: PodRecord): void {
    for (const key of this.#claims.get(record) ?? []) {
      for (const map of [this.#users, this.#waiting]) {
        if (map.get(key)?.delete(record) && map.get(key)?.size === 0) map.delete(key);
      }
      if (!this.#users.has(key)) for (const next of this.#waiting.get(key) ?? []) next.set.sync(next);
    }
    this.#claims.delete(record);
  }

  #note(map: Map<string, Set<PodRecord>>, record: PodRecord, claim: string): void {
    const key = keyOf(record, claim);
    map.set(key, (map.get(key) ?? new Set<PodRecord>()).add(record));
    this.#claims.set(record, (this.#claims.get(record) ?? new Set<string>()).add(key));
  }
}

function keyOf({ workload }: PodRecord, claim: string): string {
  return `${workload.namespace}/${claim}`;
}
