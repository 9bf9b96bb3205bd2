import { copyJson } from "../../data/json-sharing.ts";
import { isOlderVersion, sameJson, sameMap } from "../../kube/api/equality.ts";
import { gateConditions, podReference } from "../../kube/api/pods.ts";
import type { Pod } from "../../kube/api/types.ts";
import type { KubeClient } from "../../kube/client/client.ts";
import type { EventRecorder } from "../../kube/runtime/event-recorder.ts";
import { logRetry, WorkQueue } from "../../kube/runtime/work-queue.ts";
import type { Backend, PodEvent, PodFacts, Workload } from "../../sdk/provider.ts";
import { type Logger } from "../../telemetry/log.ts";
import type { StatePlace } from "../state/state-folder.ts";
import { mistakeIn } from "./check-facts.ts";
import { ClaimUsers } from "./claim-users.ts";
import { containerEvents } from "./container-events.ts";
import { EndedPods } from "./ended-pods.ts";
import { PodRecord, type PodSet } from "./pod-record.ts";
import { PodSources } from "./resolve/pod-sources.ts";
import { shareOf } from "./share.ts";
import { writePod } from "./status-writer.ts";
import { afterLoss } from "./status/container-status.ts";
import { gracePeriodSeconds, syncWorkload, type SyncEffects } from "./workload-sync.ts";

export interface PodManagerOptions {
  client: KubeClient;
  events: EventRecorder;
  log: Logger;
  startingStatusDelayMs: number;
  confirmCluster: () => Promise<void>;
  /** Keeps how removed pods ended. */
  state: StatePlace;
}

/** True if a backend would see no difference. */
function sameDesiredState(a: Pod, b: Pod): boolean {
  const { generation } = a.metadata;
  return (
    (generation === undefined ? sameJson(a.spec, b.spec) : generation === b.metadata.generation) &&
    sameMap(a.metadata.labels, b.metadata.labels) &&
    sameMap(a.metadata.annotations, b.metadata.annotations) &&
    sameJson(gateConditions(a), gateConditions(b))
  );
}

/** The pods of all nodes, and the two queues that they flow through: to their backends, and back to the API. */
export class PodManager {
  /** Of the nodes that are ours now. */
  readonly sets = new Set<PodSet>();
  readonly #events: EventRecorder;
  readonly #sources: PodSources;
  readonly #claims = new ClaimUsers(this.sets);
  readonly #ended: EndedPods;
  readonly #records = new Map<string, PodRecord>();
  readonly #syncs: WorkQueue<PodRecord>;
  readonly #writes: WorkQueue<PodRecord>;

  constructor({ client, events, log, startingStatusDelayMs, confirmCluster, state }: PodManagerOptions) {
    this.#events = events;
    this.#sources = new PodSources(client, log);
    this.#ended = new EndedPods(state, log);
    const effects: SyncEffects = {
      claims: this.#claims,
      ended: this.#ended,
      lost: (record) => this.lost(record),
      sources: this.#sources,
      event: (record, event) => this.#record(record, event),
      statusChanged: (record) => this.write(record),
      forget: (record) => this.forget(record),
      confirmCluster,
    };
    const writer = { client, startingStatusDelayMs, written: this.#take.bind(this), event: this.#record.bind(this) };
    // Each pod has at most one call under way, and no pod waits for another's.
    this.#syncs = new WorkQueue({
      name: "pod_sync",
      concurrency: Infinity,
      backoff: { initialMs: 250, maxMs: 30_000 },
      work: (record) => syncWorkload(record, effects),
    });
    this.#writes = new WorkQueue({
      name: "pod_status",
      concurrency: 32,
      backoff: { initialMs: 250, maxMs: 10_000 },
      work: (record) => writePod(record, writer),
      onError: ({ workload, set }, error, failures) => {
        const fields = { pod: `${workload.namespace}/${workload.name}` };
        logRetry(set.home.log, fields, "cannot update pod", error, failures);
      },
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([this.#syncs.run(signal), this.#writes.run(signal)]);
    this.#sources.close();
  }

  all(): PodRecord[] {
    return [...this.#records.values()];
  }

  /** On any node. */
  hasPod(uid: string): boolean {
    return this.#records.get(uid)?.pod !== undefined;
  }

  /** Takes a pod from the watch. */
  observe(set: PodSet, pod: Pod): void {
    const earlier = this.#records.get(pod.metadata.uid);
    // A restore of etcd has undone its deletion or its binding. What ran for it goes first.
    if (earlier && (!earlier.pod || earlier.set !== set) && !earlier.set.signal.aborted) {
      earlier.returnedTo = set;
      return;
    }
    const record = set.records.get(pod.metadata.uid) ?? this.add(set, pod.metadata);
    const known = record.pod?.metadata.resourceVersion;
    if (isOlderVersion(pod.metadata.resourceVersion, known)) return;
    this.#take(record, pod);
    // The echo of our own write needs no answer, even where a webhook changed it.
    if (pod.metadata.resourceVersion !== known) this.write(record);
  }

  /** Takes a known pod from a list, which counts even where it is older: etcd may have been restored. */
  rewind(set: PodSet, pod: Pod): void {
    const record = set.records.get(pod.metadata.uid);
    if (!record?.pod || record.pod === pod) return;
    record.released = false;
    if (record.stopped) record.facts = record.knownFacts;
    this.#take(record, pod);
    this.write(record);
  }

  /** Counts what a pod that already runs takes of its node. */
  adopt(record: PodRecord): void {
    const { pod, set, workload } = record;
    if (!pod || record.stopped) return;
    set.room.hold(workload.uid, shareOf(pod));
    if (record.killAt !== undefined) set.room.leave(workload.uid);
    if (record.hasStarted) this.#claims.adopt(record, pod);
  }

  add(set: PodSet, workload: Workload): PodRecord {
    const record = new PodRecord(set, workload);
    record.facts = this.#ended.find(workload.uid);
    record.stopped = record.facts !== undefined;
    set.records.set(workload.uid, record);
    this.#records.set(workload.uid, record);
    return record;
  }

  /** The pod has left the API. */
  gone(record: PodRecord): void {
    record.facts = record.knownFacts;
    record.pod = undefined;
    this.#shortenGrace(record);
    this.sync(record);
  }

  /** The backend no longer has a workload that had started. A pod that may run only once is not run again. */
  lost(record: PodRecord): void {
    const message = "The backend no longer has this pod's workload.";
    this.#record(record, { type: "Warning", reason: "WorkloadLost", message });
    const facts = record.knownFacts;
    if (record.pod?.spec.restartPolicy === "Never") {
      record.facts = { ...facts, failure: { reason: "WorkloadLost", message } };
      record.stopped = true;
      this.#sources.release(record);
    } else record.facts = afterLoss(facts);
    this.sync(record);
  }

  /** Drops what we hold of a pod, and leaves its workload alone. */
  forget(record: PodRecord): void {
    const { uid } = record.workload;
    record.call?.abort();
    record.set.records.delete(uid);
    if (this.#records.get(uid) === record) this.#records.delete(uid);
    this.#sources.release(record);
    this.#syncs.forget(record);
    this.#writes.forget(record);
    this.#claims.release(record);
    record.set.listed?.delete(uid);
    const { returnedTo } = record;
    const pod = returnedTo?.watched(record.workload);
    if (returnedTo && pod && !returnedTo.signal.aborted) this.observe(returnedTo, pod);
  }

  sync(record: PodRecord): void {
    this.#syncs.add(record);
  }

  write(record: PodRecord): void {
    if (record.pod) this.#writes.add(record);
  }

  report(backend: Backend | undefined, uid: string, facts: PodFacts): void {
    const record = this.#ofBackend(backend, uid);
    if (!record?.pod || record.stopped) return;
    const mistake = mistakeIn(facts, record.pod.spec);
    if (mistake) {
      const waiting = { reason: "InvalidReport", message: `The provider's report is ignored: ${mistake}.` };
      this.#record(record, { type: "Warning", ...waiting });
      record.facts = { ...record.knownFacts, waiting };
      return this.write(record);
    }
    const events = backend?.ownEvents ? [] : containerEvents(record.workload, record.knownFacts, facts);
    for (const event of events) this.#record(record, event);
    const hadStarted = record.hasStarted;
    // The copy lets a backend change and report one object again.
    record.facts = copyJson(facts);
    // It may have started while farlet was down.
    if (!hadStarted && record.hasStarted) this.#claims.adopt(record, record.pod);
    this.write(record);
  }

  event(backend: Backend | undefined, uid: string, event: PodEvent): void {
    const record = this.#ofBackend(backend, uid);
    if (record) this.#record(record, event);
  }

  resync(backend: Backend | undefined, uid: string): void {
    const record = this.#ofBackend(backend, uid);
    if (record) this.sync(record);
  }

  #ofBackend(backend: Backend | undefined, uid: string): PodRecord | undefined {
    const record = this.#records.get(uid);
    return record?.set.home.backend === backend ? record : undefined;
  }

  #record({ pod, set }: PodRecord, { container, ...event }: PodEvent): void {
    if (pod) this.#events.record(podReference(pod, container), { ...event, host: set.home.name });
  }

  #take(record: PodRecord, pod: Pod): void {
    const before = record.pod;
    // An answer to a write can arrive after the deletion.
    if (!before && record.killAt !== undefined) return;
    record.pod = pod;
    record.shareFacts();
    record.deleting = pod.metadata.deletionTimestamp !== undefined;
    record.completes = pod.spec.restartPolicy !== "Always";
    const { room } = record.set;
    if (!before && (record.exists || record.hasStarted)) this.adopt(record);
    // Only a pod whose spec has changed can have been resized. A resize that we grant is counted then.
    else if (pod.metadata.generation !== 1 && !record.resize && room.has(pod.metadata.uid))
      room.hold(pod.metadata.uid, shareOf(pod));
    const ending = gracePeriodSeconds(pod) !== gracePeriodSeconds(before ?? pod) || !before;
    if (ending) this.#shortenGrace(record);
    if (ending || !sameDesiredState(before, pod)) this.sync(record);
  }

  #shortenGrace(record: PodRecord): void {
    const seconds = gracePeriodSeconds(record.pod);
    if (seconds === undefined) return;
    const killAt = performance.now() + seconds * 1000;
    if (killAt >= (record.killAt ?? Infinity)) return;
    record.killAt = killAt;
    record.set.room.leave(record.workload.uid);
    if (!record.stopped) record.call?.abort();
  }
}
