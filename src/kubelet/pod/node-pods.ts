import { backoffMs, sleep, withDeadline } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import { isOlderVersion } from "../../kube/api/equality.ts";
import * as resources from "../../kube/api/resources.ts";
import type { Pod } from "../../kube/api/types.ts";
import type { KubeClient } from "../../kube/client/client.ts";
import { Informer } from "../../kube/runtime/informer.ts";
import type { Workload } from "../../sdk/provider.ts";
import { NodeRoom } from "./node-room.ts";
import type { PodManager } from "./pod-manager.ts";
import type { PodHome, PodRecord, PodSet } from "./pod-record.ts";

export interface NodePodsOptions {
  client: KubeClient;
  manager: PodManager;
  home: PodHome;
  signal: AbortSignal;
  /** Called after each attempt to list the backend's workloads, with the error if it failed. */
  onListed(error: string | undefined): void;
}

const relistEveryMs = 60_000;
const listDeadlineMs = 60_000;

/** Times have whole seconds. Within one, the version tells the order of pods that nobody has changed since. */
function byCreation({ metadata: a }: Pod, { metadata: b }: Pod): number {
  const [first = "", second = ""] = [a.creationTimestamp, b.creationTimestamp];
  return (first === second ? isOlderVersion(a.resourceVersion, b.resourceVersion) : first < second) ? -1 : 1;
}

/** Follows the pods that are bound to one node, and compares them with the workloads that its backend has. */
export class NodePods implements PodSet {
  readonly home: PodHome;
  readonly signal: AbortSignal;
  readonly records = new Map<string, PodRecord>();
  readonly room: NodeRoom;
  listed: Set<string> | undefined;
  readonly #options: NodePodsOptions;
  readonly #informer: Informer<Pod>;

  constructor(options: NodePodsOptions) {
    const { client, manager, home, signal } = options;
    this.#options = options;
    this.home = home;
    this.signal = signal;
    this.listed = home.backend.list ? undefined : new Set();
    this.room = new NodeRoom(
      // Others may add resources to a Node.
      () => ({ ...home.node?.status?.allocatable, ...home.allocatable }),
      (uid) => {
        const record = this.records.get(uid);
        if (record) manager.sync(record);
      },
    );
    this.#informer = new Informer(client, resources.pods, {
      fieldSelector: `spec.nodeName=${home.name}`,
      fromWatchCache: true,
      shares: true,
      log: home.log,
      order: byCreation,
      onRelist: () => this.#informer.values().forEach((pod) => manager.rewind(this, pod)),
      onChange: (pod) => manager.observe(this, pod),
      onDelete: ({ metadata }) => {
        const record = this.records.get(metadata.uid);
        if (record) manager.gone(record);
      },
    });
  }

  get synced(): Promise<void> {
    return this.#informer.synced;
  }

  /** Resolves once the signal has aborted, with every workload left as it is. */
  async run(): Promise<void> {
    const { manager } = this.#options;
    manager.sets.add(this);
    const watching = this.#informer.run(this.signal);
    await Promise.race([this.#informer.synced, watching]);
    if (this.home.backend.list) await this.#keepListing();
    else this.#options.onListed(undefined);
    await watching;
    manager.sets.delete(this);
    for (const record of this.records.values()) manager.forget(record);
  }

  sync(record: PodRecord): void {
    this.#options.manager.sync(record);
  }

  watched(workload: Workload): Pod | undefined {
    const pod = this.#informer.get(workload);
    return pod?.metadata.uid === workload.uid ? pod : undefined;
  }

  /** The node's readiness bears on its pods'. */
  rewriteAll(): void {
    for (const record of this.records.values()) this.#options.manager.write(record);
  }

  /** With the status that it is about to have, which a caller who saw it in the API may already rely on. */
  pod(namespace: string, name: string): Pod | undefined {
    const pod = this.#informer.get({ namespace, name });
    return pod && this.#current(pod);
  }

  pods(): Pod[] {
    return Array.from(this.#informer.values(), (pod) => this.#current(pod));
  }

  isRunning({ metadata }: Pod): boolean {
    const record = this.records.get(metadata.uid);
    if (!record?.facts || record.stopped) return false;
    return Object.values(record.facts.containers).some(({ state }) => state.running);
  }

  #current(watched: Pod): Pod {
    const record = this.records.get(watched.metadata.uid);
    return record?.pod ? { ...record.pod, status: record.statusOf(record.pod) } : watched;
  }

  async #keepListing(): Promise<void> {
    let failures = 0;
    while (!this.signal.aborted) {
      try {
        const strays = await this.#compare();
        failures = 0;
        this.#options.onListed(undefined);
        await this.#removeOrphans(strays);
      } catch (error) {
        failures++;
        if (!this.signal.aborted) this.#options.onListed(messageOf(error));
      }
      await sleep(failures ? backoffMs({ initialMs: 250, maxMs: 10_000 }, failures) : relistEveryMs, this.signal);
    }
  }

  /** Finds the pods whose workload is lost, and returns the workloads that have no pod. */
  async #compare(): Promise<Workload[]> {
    const { manager } = this.#options;
    const { backend, name } = this.home;
    // A pod that starts while the backend is answering may be missing from the answer.
    const started = [...this.records.values()].filter((record) => record.hasStarted);
    const workloads = await withDeadline(listDeadlineMs, this.signal, (signal) => backend.list?.(name, signal) ?? []);
    const listed = new Set(workloads.map(({ uid }) => uid));
    const first = !this.listed;
    this.listed = listed;
    for (const uid of listed) {
      const record = this.records.get(uid);
      if (!record || record.exists) continue;
      record.exists = true;
      manager.adopt(record);
    }
    const strays = workloads.filter(({ uid }) => !this.records.has(uid));
    if (first) for (const { uid, namespace } of strays) this.room.holdStray(uid, namespace);
    else this.room.keepStrays(listed);
    for (const record of started) {
      if (!listed.has(record.workload.uid) && record.killAt === undefined && !record.stopped) manager.lost(record);
    }
    if (first) for (const record of this.records.values()) manager.sync(record);
    return strays;
  }

  /** The watch may lag, so only the API server's own word makes a workload an orphan. */
  async #removeOrphans(strays: Workload[]): Promise<void> {
    const { client, manager } = this.#options;
    for (const workload of strays) {
      let live: Pod | undefined;
      try {
        live = await client.find(resources.pods, workload, { signal: this.signal });
      } catch (error) {
        return this.home.log.debug({ error: messageOf(error) }, "cannot look for orphans now");
      }
      if (this.records.has(workload.uid)) continue;
      // A site may list the UID of another entry's pod under any name, and must not take the place of its record.
      if (live?.metadata.uid === workload.uid || manager.hasPod(workload.uid)) {
        this.room.release(workload.uid);
        continue;
      }
      this.home.log.info({ pod: `${workload.namespace}/${workload.name}` }, "removing a workload whose pod is gone");
      const record = manager.add(this, workload);
      record.exists = true;
      manager.gone(record);
    }
  }
}
