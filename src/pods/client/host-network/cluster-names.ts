import { childController, onAbort } from "../../../async/abort.ts";
import { Changes, inSeconds } from "../../../async/changes.ts";
import { sleep } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import * as resources from "../../../kube/api/resources.ts";
import type { KubeObject, Pod } from "../../../kube/api/types.ts";
import { Informer, type InformerOptions } from "../../../kube/runtime/informer.ts";
import type { ProviderContext } from "../../../sdk/provider.ts";
import type { Site } from "../../../site/site.ts";
import type { ClusterNamesSpec } from "../../protocol/host-network.ts";
import type { SupervisorSpec } from "../../protocol/pod-folder.ts";
import type { SliceWatch } from "../slice-watch.ts";
import { namesFileOf } from "./name-records.ts";

/** Changes that come faster share a write. */
const writeEveryMs = 200;
const retryMs = 2000;
/** How long a new pod waits for names, before it starts without them. */
const patienceSeconds = 10;

/** A kubelet gives `hostNetwork` with `ClusterFirst` no names, so it gets only those that can lead it to a peer. */
function scopeOf({ spec: { dnsPolicy, hostNetwork } }: Pod): ClusterNamesSpec["scope"] | undefined {
  if (dnsPolicy === "Default" || dnsPolicy === "None") return undefined;
  return hostNetwork && dnsPolicy !== "ClusterFirstWithHostNet" ? "headless" : "all";
}

interface Following {
  stop: AbortController;
  /** The file is behind the cluster. */
  isDue: boolean;
  wasWritten: boolean;
  failure(): unknown;
}

/** Keeps the entry's file of names current, for as long as it has a pod that follows the file. */
export class ClusterNames {
  readonly #context: ProviderContext;
  readonly #site: Site;
  readonly #file: string;
  readonly #slices: SliceWatch;
  readonly #changes = new Changes();
  /** Their namespaces, by UID. */
  readonly #pods = new Map<string, string>();
  #following: Following | undefined;
  /** One loop ends before the next begins, so that no write overtakes a later one. */
  #writing: Promise<void> = Promise.resolve();

  constructor(context: ProviderContext, site: Site, file: string, slices: SliceWatch) {
    this.#context = context;
    this.#site = site;
    this.#file = file;
    this.#slices = slices;
  }

  /** For a pod on its host's network. One that began without names goes on without. */
  async plan(
    pod: Pod,
    previous: SupervisorSpec | undefined,
    signal: AbortSignal,
  ): Promise<ClusterNamesSpec | undefined> {
    const { uid, namespace } = pod.metadata;
    const scope = previous ? previous.clusterNames?.scope : scopeOf(pod);
    if (!scope) return undefined;
    const following = (this.#following ??= this.#follow());
    following.isDue ||= !this.#pods.has(uid);
    this.#pods.set(uid, namespace);
    this.#changes.notify();
    if (!previous) {
      await this.#changes.until(() => following.wasWritten || following.failure(), inSeconds(patienceSeconds), signal);
      signal.throwIfAborted();
      if (!following.wasWritten) {
        const cause = messageOf(following.failure() ?? "the API server has not listed them yet");
        const message = `The names of Services and pods are missing from /etc/hosts for now: ${cause}`;
        this.#context.event(uid, { type: "Warning", reason: "ClusterNamesMissing", message });
      }
    }
    return { file: this.#file, scope };
  }

  release(uid: string): void {
    if (!this.#pods.delete(uid) || this.#pods.size > 0) return;
    this.#following?.stop.abort();
    this.#following = undefined;
  }

  #follow(): Following {
    const { client, log, namespaces = [undefined] } = this.#context;
    const stop = childController(this.#context.signal);
    const { signal } = stop;
    const notify = (): void => this.#changes.notify();
    const changed = (): void => {
      following.isDue = true;
      notify();
    };
    const watch = <T extends KubeObject>(
      resource: resources.Resource<T>,
      more: Partial<InformerOptions<T>>,
    ): Informer<T>[] =>
      namespaces.map((namespace) => {
        const handlers = { onChange: changed, onDelete: changed, onError: notify };
        const informer = new Informer(client, resource, { log, namespace, fromWatchCache: true, ...handlers, ...more });
        void informer.synced.then(notify);
        void informer.run(signal);
        return informer;
      });
    const services = watch(resources.services, { transform: ({ spec }) => ({ spec }) });
    this.#slices.follow(changed);
    onAbort(signal, () => this.#slices.unfollow(changed));
    const slices = this.#slices.informers;
    const pods = watch(resources.pods, { fieldSelector: "status.podIP=127.0.0.1", shares: true });
    const all = [...services, ...slices, ...pods];
    let writeFailure: string | undefined;
    const failure = (): unknown => writeFailure ?? all.find((informer) => informer.failure)?.failure;
    const following: Following = { stop, isDue: true, wasWritten: false, failure };

    this.#writing = this.#writing.then(async () => {
      for (let written = ""; ;) {
        await this.#changes.until(() => following.isDue && all.every(({ hasSynced }) => hasSynced), Infinity, signal);
        if (signal.aborted) return;
        following.isDue = false;
        const sources = {
          services: services.flatMap((informer) => informer.values()),
          slices: slices.flatMap((informer) => informer.values()),
          loopbackPods: pods.flatMap((informer) => informer.values()),
        };
        const text = JSON.stringify(namesFileOf(sources, new Set(this.#pods.values())));
        try {
          if (text !== written) await this.#site.writeFileAtomic(this.#file, text);
          [written, writeFailure, following.wasWritten] = [text, undefined, true];
        } catch (error) {
          if (!writeFailure) log.warn({ error: messageOf(error) }, "cannot write the names for pods; retrying");
          [written, writeFailure, following.isDue] = ["", messageOf(error), true];
        }
        notify();
        await sleep(writeFailure ? retryMs : writeEveryMs, signal);
      }
    });
    return following;
  }
}
