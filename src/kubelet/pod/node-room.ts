import { inUnits } from "../../kube/api/pod-requests.ts";
import { parseQuantity } from "../../kube/api/quantity.ts";
import type { Cause, ResourceList } from "../../sdk/provider.ts";
import { ShareSum, type Share } from "./share.ts";

interface Place {
  share: Share;
  /** It has been let in, so its workload may exist. */
  isIn: boolean;
  isLeaving: boolean;
}

/** The requests of `share` that are larger than those of `other`. */
function requestsAbove(share: Share, other: Share): Share["requests"] {
  const amounts = new Map(other.requests);
  return share.requests.filter(([name, amount]) => amount > (amounts.get(name) ?? 0n));
}

/** The first resource of which `share` asks for more than `used` leaves, in the kubelet's words. */
export function shortage(share: Share, used: ShareSum, allocatable: ResourceList): Cause | undefined {
  for (const [resource, requested] of share.requests) {
    const quantity = Object.hasOwn(allocatable, resource) ? allocatable[resource] : undefined;
    if (quantity === undefined) continue;
    const [taken, capacity] = [used.of(resource), parseQuantity(quantity)];
    if (taken + requested <= capacity) continue;
    const unit = resource === "cpu" ? 10n ** 6n : 10n ** 9n;
    const figures = `requested: ${inUnits(requested, unit)}, used: ${inUnits(taken, unit)}, capacity: ${inUnits(capacity, unit)}`;
    return { reason: `OutOf${resource}`, message: `Node didn't have enough resource: ${resource}, ${figures}` };
  }
  return undefined;
}

const portTaken = {
  reason: "NodePorts",
  message: "Predicate NodePorts failed: node(s) didn't have free ports for the requested pod ports",
};

/**
 * What the pods of one node take of it, by UID. A pod is rejected only for those that stay. Where those that are
 * stopping are in its way it waits, and keeps its place: the scheduler no longer counts a pod that has left the API.
 */
export class NodeRoom {
  readonly #allocatable: () => ResourceList;
  readonly #wake: (uid: string) => void;
  readonly #places = new Map<string, Place>();
  /** Of those that are in or waiting, and are not leaving. */
  readonly #promised = new ShareSum();
  /** Of those that are in, leaving or not. */
  readonly #taken = new ShareSum();
  readonly #waiting = new Map<string, Place>();
  /** The namespaces of workloads whose pods went while nobody watched, so that their ports and claims are not known. */
  readonly #strays = new Map<string, string>();
  readonly #deferred = new Set<string>();
  #leaving = 0;

  /** `wake` hears of a pod whose wait is over. */
  constructor(allocatable: () => ResourceList, wake: (uid: string) => void) {
    this.#allocatable = allocatable;
    this.#wake = wake;
  }

  hasStrayIn(namespace: string): boolean {
    return this.#strays.size > 0 && [...this.#strays.values()].includes(namespace);
  }

  has(uid: string): boolean {
    return this.#places.has(uid);
  }

  /** Safe to repeat for a pod that was not rejected. */
  admit(uid: string, share: Share): "admitted" | "waiting" | Cause {
    let place = this.#places.get(uid);
    if (!place) {
      const rejection = this.#obstacle(share, this.#promised);
      if (rejection) return rejection;
      place = { share, isIn: false, isLeaving: false };
      this.#places.set(uid, place);
      this.#count(place, 1);
      if (!this.#enter(place)) this.#waiting.set(uid, place);
    }
    return place.isIn ? "admitted" : "waiting";
  }

  /** Counts a pod that runs already, whether or not it fits, or gives a known one its new share. */
  hold(uid: string, share: Share): void {
    const place = this.#places.get(uid) ?? { share, isIn: true, isLeaving: false };
    if (this.#places.has(uid)) this.#count(place, -1);
    const shrinks = requestsAbove(place.share, share).length > 0;
    place.share = share;
    this.#places.set(uid, place);
    this.#count(place, 1);
    if (this.#strays.delete(uid) || shrinks) this.#letIn();
  }

  /** Gives a pod that is in this share, if there is room. One that is deferred is woken when there may be. */
  resize(uid: string, share: Share): "granted" | Cause {
    this.#deferred.delete(uid);
    const place = this.#places.get(uid);
    if (!place) return "granted";
    // What does not grow is kept, also on a node that has shrunk.
    const grown = { ports: [], requests: requestsAbove(share, place.share) };
    const tooLarge = shortage(grown, new ShareSum(), this.#allocatable());
    if (tooLarge) return { ...tooLarge, reason: "Infeasible" };
    this.#count(place, -1);
    const lacking =
      shortage(grown, this.#taken, this.#allocatable()) ?? shortage(grown, this.#promised, this.#allocatable());
    this.#count(place, 1);
    if (lacking) this.#deferred.add(uid);
    else this.hold(uid, share);
    return lacking ? { ...lacking, reason: "Deferred" } : "granted";
  }

  holdStray(uid: string, namespace: string): void {
    this.#strays.set(uid, namespace);
  }

  /** Forgets the strays that the backend no longer has. */
  keepStrays(listed: ReadonlySet<string>): void {
    for (const uid of this.#strays.keys()) if (!listed.has(uid)) this.release(uid);
  }

  /** The pod is being stopped. */
  leave(uid: string): void {
    const place = this.#places.get(uid);
    if (!place) return;
    this.#waiting.delete(uid);
    this.#count(place, -1);
    place.isLeaving = true;
    this.#count(place, 1);
  }

  /** Nothing of the pod runs any more. */
  release(uid: string): void {
    const place = this.#places.get(uid);
    if (!this.#strays.delete(uid) && !place) return;
    if (place) this.#count(place, -1);
    this.#places.delete(uid);
    this.#waiting.delete(uid);
    this.#deferred.delete(uid);
    this.#letIn();
  }

  #letIn(): void {
    for (const uid of this.#deferred) this.#wake(uid);
    for (const [uid, place] of this.#waiting) {
      if (this.#enter(place)) {
        this.#waiting.delete(uid);
        this.#wake(uid);
      } else if (place.share.ports.length === 0) {
        // Those behind it wait their turn, so a release does not cost a look at each of them.
        return;
      }
    }
  }

  #enter(place: Place): boolean {
    if (place.share.ports.length > 0 && this.#strays.size > 0) return false;
    // With nobody leaving, only a node that has shrunk is in the way, and the place was promised before that.
    if (this.#leaving > 0 && this.#obstacle(place.share, this.#taken)) return false;
    place.isIn = true;
    this.#taken.add(place.share, 1);
    return true;
  }

  #obstacle(share: Share, used: ShareSum): Cause | undefined {
    return shortage(share, used, this.#allocatable()) ?? (used.hasPortOf(share) ? portTaken : undefined);
  }

  #count({ share, isIn, isLeaving }: Place, sign: 1 | -1): void {
    if (isIn) this.#taken.add(share, sign);
    if (!isLeaving) this.#promised.add(share, sign);
    if (isIn && isLeaving) this.#leaving += sign;
  }
}
