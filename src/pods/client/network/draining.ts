import { Changes } from "../../../async/changes.ts";
import { sleep } from "../../../async/time.ts";
import { grouped } from "../../../data/grouped.ts";
import type { EndpointSlice, Pod } from "../../../kube/api/types.ts";
import { serviceLabel } from "../host-network/name-records.ts";
import type { SliceWatch } from "../slice-watch.ts";

/** For kube-proxy to hear of it and write its rules. */
const settleMs = 500;
const mostMs = 3000;
const headlessLabel = "service.kubernetes.io/headless";

type Standings = Map<string | undefined, "ready" | "leaving">;

/** By UID, the pods that get calls, or just did, from a Service of one namespace that has another pod to turn to. */
export function standingsIn(slices: readonly EndpointSlice[]): Standings {
  const standings: Standings = new Map();
  const byService = grouped(slices, ({ metadata: { labels = {} } = {} }) =>
    headlessLabel in labels ? [] : [labels[serviceLabel]],
  );
  for (const ofService of byService.values()) {
    const all = ofService.flatMap(({ endpoints }) => endpoints ?? []);
    const ready = new Set(all.filter(({ conditions }) => conditions?.ready !== false).map((one) => one.targetRef?.uid));
    for (const { targetRef: { uid } = {}, conditions = {} } of all) {
      if (ready.size === Number(ready.has(uid))) continue;
      if (conditions.ready === false) {
        if (conditions.serving && !standings.has(uid)) standings.set(uid, "leaving");
        // Under `publishNotReadyAddresses` a pod that terminates stays ready, so waiting is of no use.
      } else if (!conditions.terminating) standings.set(uid, "ready");
    }
  }
  return standings;
}

/** Kubernetes stops a deleted pod and takes it out of its Services at the same moment, so a server that ends at once would refuse calls. */
export class Draining {
  readonly #slices: SliceWatch;
  readonly #changes = new Changes();
  /** The pods that a Service may select. */
  readonly #pods = new Set<string>();
  /** Of the namespaces whose slices have not changed since a pod asked. */
  readonly #standings = new Map<string | undefined, Standings>();

  constructor(slices: SliceWatch) {
    this.#slices = slices;
  }

  /** The watch begins with the pod, so that its deletion need not wait for a list. */
  follow({ metadata: { uid, labels } }: Pod): void {
    if (!labels) return;
    this.#pods.add(uid);
    this.#slices.follow(this.#changed);
  }

  release(uid: string): void {
    if (!this.#pods.delete(uid) || this.#pods.size > 0) return;
    this.#slices.unfollow(this.#changed);
    this.#standings.clear();
  }

  /** Waits for the Services, for at most a tenth of the grace period. A copy that may be stale lets no pod go sooner. */
  async leave(pod: Pod, signal: AbortSignal): Promise<void> {
    const { uid, namespace, labels, deletionGracePeriodSeconds = 0 } = pod.metadata;
    if (!labels || deletionGracePeriodSeconds === 0 || pod.status?.phase !== "Running") return;
    // It may have been deleted while farlet was down.
    this.follow(pod);
    const endAt = performance.now() + Math.min(mostMs, 100 * deletionGracePeriodSeconds);
    const isCurrent = (): boolean => this.#slices.informers.every(({ hasSynced, failure }) => hasSynced && !failure);
    await this.#changes.until(() => isCurrent() && this.#standingsOf(namespace).get(uid) !== "ready", endAt, signal);
    const leftMs = Math.min(settleMs, endAt - performance.now());
    if (leftMs > 0 && this.#standingsOf(namespace).has(uid)) await sleep(leftMs, signal);
  }

  readonly #changed = (slice?: EndpointSlice): void => {
    if (slice) this.#standings.delete(slice.metadata?.namespace);
    this.#changes.notify();
  };

  #standingsOf(namespace: string): Standings {
    const slices = (): EndpointSlice[] =>
      this.#slices.informers.flatMap((one) => one.values().filter(({ metadata }) => metadata?.namespace === namespace));
    const standings = this.#standings.get(namespace) ?? standingsIn(slices());
    this.#standings.set(namespace, standings);
    return standings;
  }
}
