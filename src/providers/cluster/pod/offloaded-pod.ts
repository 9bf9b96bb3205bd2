import {
  hasStarted,
  isConflict,
  isNotFound,
  isOlderVersion,
  isTerminal,
  type Pod,
  resources,
} from "../../../exports/kube.ts";
import {
  Changes,
  inSeconds,
  messageOf,
  type PodFacts,
  type ProviderContext,
  recordedFacts,
  sleep,
  type StopOptions,
  WaitingError,
} from "../../../exports/sdk.ts";
import { homeUid, prefix } from "../keys.ts";
import type { Remap } from "../remap.ts";
import { newer, wholePods } from "../remote/owned.ts";
import type { Remote } from "../remote/remote.ts";
import { isInterrupted, lostCause, lostFacts, remoteFacts, restartsAfter } from "./facts.ts";
import { debugPatch, firstVersion, gatesPatch, mainPatch, resizePatch, type Patch } from "./updates.ts";

export interface PodServices {
  context: Pick<ProviderContext, "client" | "report" | "resync" | "event">;
  remote: Remote;
  toHome: Remap;
}

/** On a pod at home that may run only once: its own UID, from before its remote pod could start. */
const sentAnnotation = `${prefix}sent`;

/** A new namespace takes pods once the remote's controller has given it a service account. */
const accountWait = { attempts: 100, everyMs: 50 };

/** One pod at home, and the remote pod that runs it. */
export class OffloadedPod {
  readonly uid: string;
  /** Undefined until farlet has asked about it. */
  home: Pod | undefined;
  there: Pod | undefined;
  /** This process made the remote pod, so all its events are news. */
  isNew = false;
  readonly #services: PodServices;
  readonly #changes = new Changes();
  #facts: PodFacts | undefined;
  /** The last remote pod that has gone. The answer to a write may come after that news. */
  #gone: Pod | undefined;
  #interruptedUid: string | undefined;
  #isStopping = false;
  #isRecorded = false;
  #isLossTold = false;

  constructor(uid: string, services: PodServices) {
    this.uid = uid;
    this.#services = services;
  }

  /** Takes the remote pod from the watch, or from a write. */
  observe(there: Pod): void {
    if (there.metadata.uid === this.#gone?.metadata.uid) return;
    this.#isLossTold = false;
    this.there = newer(this.there, there);
    if (!this.#isStopping && this.there && isInterrupted(this.there)) this.#interruptedUid = this.there.metadata.uid;
    this.report();
    this.#changes.notify();
  }

  /** Takes the remote pod from a list, which counts even where it is older: the remote's etcd may have been restored. */
  rewind(listed: Pod): void {
    const { uid, resourceVersion } = listed.metadata;
    const known = this.there ?? this.#gone;
    if (uid !== known?.metadata.uid || !isOlderVersion(resourceVersion, known.metadata.resourceVersion)) return;
    if (!this.there) this.#gone = undefined;
    this.there = listed;
    this.observe(listed);
    this.#services.context.resync(this.uid);
  }

  vanished(last: Pod): void {
    if (this.there && this.there.metadata.uid !== last.metadata.uid) return;
    this.observe(last);
    [this.#gone, this.there] = [last, undefined];
    this.#changes.notify();
    if (!this.#isStopping) this.#services.context.resync(this.uid);
  }

  report(): void {
    const { home, there } = this;
    if (!home || !there) return;
    const before = this.#knownFacts(home);
    const facts = remoteFacts(home, there, before, this.#services.toHome);
    if (there.metadata.uid !== this.#interruptedUid) return this.#tell(facts);
    const running = Object.entries(before.containers).map(([name, one]) => [name, { ...one, ready: false }] as const);
    this.#tell({ ...before, containers: Object.fromEntries(running) });
  }

  hasRun(home: Pod): boolean {
    return Object.values(this.#knownFacts(home).containers).some(hasStarted);
  }

  /** For a remote pod that the watch does not show: it may have come and gone within a gap. */
  async lookUp(signal: AbortSignal): Promise<void> {
    const { there } = this;
    const live = there && (await this.#services.remote.client.find(resources.pods, there.metadata, { signal }));
    if (there && live?.metadata.uid !== there.metadata.uid) this.vanished(there);
  }

  /** Says whether a remote pod is to be made. If none ever will be, the pod has been failed. */
  async mayBeSent(home: Pod, signal: AbortSignal): Promise<boolean> {
    const before = this.#knownFacts(home);
    const gone = this.#gone;
    if (gone && gone.metadata.uid !== this.#interruptedUid && isTerminal(gone.status?.phase)) return false;
    // After a gap in the watch, what we have of a pod that has gone may be from before it ran.
    const neverRan = gone?.metadata.deletionTimestamp && !gone.spec.nodeName;
    if (neverRan || !(this.#wasSent(home) || this.hasRun(home))) return true;
    await this.#services.remote.confirm(signal);
    const runsOnce = home.spec.restartPolicy === "Never";
    if (this.#isLossTold) return !runsOnce;
    this.#isLossTold = true;
    this.#tell({ ...lostFacts(home, before), failure: runsOnce ? lostCause : undefined });
    const message = runsOnce ? lostCause.message : "The remote pod was removed, and is being made again.";
    this.#services.context.event(this.uid, { type: "Warning", reason: lostCause.reason, message });
    return !runsOnce;
  }

  async create(home: Pod, wanted: Pod, signal: AbortSignal): Promise<void> {
    const { remote } = this.#services;
    const pod = firstVersion(wanted, restartsAfter(this.#knownFacts(home)), home.spec.restartPolicy === "Never");
    this.isNew = true;
    for (let attempt = 1; ; attempt++) {
      signal.throwIfAborted();
      try {
        // Not the call's signal: `stop` must find the pod that a request under way has made.
        return this.observe(await remote.client.create(resources.pods, pod, { signal: remote.signal }));
      } catch (error) {
        if (isConflict(error)) return this.#findOwn(wanted, signal);
        if (!/serviceaccount "default" not found/.test(messageOf(error)) || attempt === accountWait.attempts)
          throw error;
        await sleep(accountWait.everyMs, signal);
      }
    }
  }

  /** A change that the remote refuses holds up no other. */
  async update(home: Pod, wanted: Pod, signal: AbortSignal): Promise<void> {
    if (home.spec.restartPolicy === "Never" && !this.#wasSent(home)) {
      const metadata = { uid: this.uid, annotations: { [sentAnnotation]: this.uid } };
      await this.#services.context.client.patch(resources.pods, home.metadata, { metadata }, { type: "merge", signal });
      this.#isRecorded = true;
    }
    const failures: unknown[] = [];
    const steps: ((there: Pod) => Patch | undefined)[] = [
      (there) => resizePatch(wanted, there),
      (there) => mainPatch(wanted, there, failures.length === 0),
      (there) => debugPatch(wanted, there),
      (there) => gatesPatch(home, there),
    ];
    for (const step of steps) await this.#patch(step, signal).catch((error: unknown) => failures.push(error));
    if (failures.length > 0) throw failures[0];
  }

  /** A pod that has only finished keeps its remote pod, which has its logs. */
  async stop({ pod, gracePeriodSeconds, signal }: StopOptions): Promise<void> {
    this.home = pod ?? this.home;
    this.#isStopping = true;
    this.report();
    const isOver = (): boolean => !this.there?.status?.containerStatuses?.some(({ state }) => state?.running);
    if (
      pod &&
      !pod.metadata.deletionTimestamp &&
      this.there?.spec.nodeName &&
      isOver() &&
      pod.spec.restartPolicy !== "Always"
    ) {
      await this.#until(() => !this.there || isTerminal(this.there.status?.phase), signal, gracePeriodSeconds + 30);
    }
    if (pod && !pod.metadata.deletionTimestamp && isTerminal(this.there?.status?.phase)) return;
    await this.delete(gracePeriodSeconds, signal);
    await this.#until(() => !this.there, signal);
  }

  async delete(gracePeriodSeconds: number | undefined, signal: AbortSignal): Promise<void> {
    if (!this.there) return;
    const { metadata } = this.there;
    await this.#services.remote.client
      .delete(resources.pods, metadata, { uid: metadata.uid, gracePeriodSeconds, signal })
      .catch((error: unknown) => {
        if (!isConflict(error) && !isNotFound(error)) throw error;
        return this.lookUp(signal);
      });
  }

  #wasSent({ metadata }: Pod): boolean {
    return this.#isRecorded || metadata.annotations?.[sentAnnotation] === this.uid;
  }

  #knownFacts(home: Pod): PodFacts {
    return this.#facts ?? recordedFacts(home);
  }

  #tell(facts: PodFacts): void {
    this.#facts = facts;
    this.#services.context.report(this.uid, facts);
  }

  /** The name is taken: by an earlier try of ours, by the pod that had this name before, or by a stranger. */
  async #findOwn({ metadata }: Pod, signal: AbortSignal): Promise<void> {
    const { remote } = this.#services;
    const other = await remote.client.find(wholePods, metadata, { signal });
    if (other && remote.owns(other) && other.metadata.annotations?.[homeUid] === this.uid) return this.observe(other);
    if (!other || remote.owns(other))
      throw new WaitingError("An earlier remote pod of this name is still stopping.", "ContainerCreating");
    throw new WaitingError(
      `The remote cluster has a pod ${metadata.namespace}/${metadata.name} that is not this node's.`,
      "RemoteConflict",
    );
  }

  async #patch(step: (there: Pod) => Patch | undefined, signal: AbortSignal): Promise<void> {
    const { there } = this;
    const patch = there && !there.metadata.deletionTimestamp && !isTerminal(there.status?.phase) && step(there);
    if (!there || !patch) return;
    const { subresource, body } = patch;
    const guarded = { ...body, metadata: { ...body.metadata, uid: there.metadata.uid } };
    try {
      const options = { type: "strategic", subresource, signal } as const;
      this.observe(await this.#services.remote.client.patch(resources.pods, there.metadata, guarded, options));
    } catch (error) {
      if (!(isNotFound(error) && !subresource)) throw error;
    }
  }

  async #until(condition: () => boolean, signal: AbortSignal, seconds = Infinity): Promise<void> {
    await this.#changes.until(condition, inSeconds(seconds), signal);
    signal.throwIfAborted();
  }
}
