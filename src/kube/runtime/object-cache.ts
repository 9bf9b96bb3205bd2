import type { Logger } from "../../telemetry/log.ts";
import type { Resource } from "../api/resources.ts";
import type { KubeObject } from "../api/types.ts";
import type { KubeClient } from "../client/client.ts";
import { Informer } from "./informer.ts";

/** One reader of watched objects, such as a pod. */
export interface Subscriber {
  sourceChanged(): void;
}

interface Watch {
  informer: Informer<KubeObject>;
  subscribers: Set<Subscriber>;
  /** Rejects when a first list fails, so that the reader can show why; the informer goes on trying. */
  listed: Promise<void>;
  stop: AbortController;
  idle?: NodeJS.Timeout;
}

/** A run of short pods shares one watch rather than listing each time. */
const lingerMs = 10_000;

/** Watches just the objects that someone uses, each once, so that memory does not grow with the cluster. */
export class ObjectCache {
  readonly #client: KubeClient;
  readonly #log: Logger;
  readonly #pauseMsPerObject: number;
  readonly #watches = new Map<string, Watch>();
  readonly #subscriptions = new Map<Subscriber, Set<string>>();

  /**
   * With `pauseMsPerObject`, the changes to a list that follow each other closely are told as one. A subscriber
   * that goes through the whole list each time then costs no more in a burst when the list is long. A read is always current.
   */
  constructor(client: KubeClient, log: Logger, { pauseMsPerObject = 0 } = {}) {
    this.#pauseMsPerObject = pauseMsPerObject;
    this.#client = client;
    this.#log = log;
  }

  /** The objects of a namespace, or the one with that name. The subscriber hears of each change until it is released. */
  async read<T extends KubeObject>(
    subscriber: Subscriber,
    resource: Resource<T>,
    { namespace, name }: { namespace?: string; name?: string },
  ): Promise<T[]> {
    const key = JSON.stringify([resource.kind, namespace, name]);
    const watch = this.#watches.get(key) ?? this.#watch(key, resource, namespace, name);
    clearTimeout(watch.idle);
    watch.subscribers.add(subscriber);
    this.#subscriptions.set(subscriber, (this.#subscriptions.get(subscriber) ?? new Set<string>()).add(key));
    if (!watch.informer.hasSynced) await watch.listed;
    return watch.informer.values() as T[];
  }

  release(subscriber: Subscriber): void {
    for (const key of this.#subscriptions.get(subscriber) ?? []) {
      const watch = this.#watches.get(key);
      if (!watch?.subscribers.delete(subscriber) || watch.subscribers.size > 0) continue;
      watch.idle = setTimeout(() => this.#drop(key), lingerMs).unref();
    }
    this.#subscriptions.delete(subscriber);
  }

  close(): void {
    for (const key of this.#watches.keys()) this.#drop(key);
  }

  #drop(key: string): void {
    this.#watches.get(key)?.stop.abort();
    this.#watches.delete(key);
  }

  #watch(key: string, resource: Resource<KubeObject>, namespace?: string, name?: string): Watch {
    const subscribers = new Set<Subscriber>();
    let failed: (error: unknown) => void;
    let pause: { isDue: boolean } | undefined;
    const resume = (): void => {
      const isDue = pause?.isDue;
      pause = undefined;
      if (isDue) notify();
    };
    const notify = (): void => {
      if (!informer.hasSynced) return;
      if (pause) return void (pause.isDue = true);
      if (name === undefined && this.#pauseMsPerObject > 0) {
        pause = { isDue: false };
        setTimeout(resume, this.#pauseMsPerObject * informer.values().length).unref();
      }
      for (const subscriber of subscribers) subscriber.sourceChanged();
    };
    const informer = new Informer(this.#client, resource, {
      namespace,
      fieldSelector: name === undefined ? undefined : `metadata.name=${name.replace(/[\\,=]/g, "\\$&")}`,
      log: this.#log,
      onChange: notify,
      onDelete: notify,
      onError: (error) => failed(error),
    });
    const listed = new Promise<void>((resolve, reject) => {
      failed = reject;
      void informer.synced.then(resolve);
    });
    // Readers who were told of a failure hear when the list has come after all.
    listed.catch(() => informer.synced.then(notify));
    const watch: Watch = { informer, subscribers, listed, stop: new AbortController() };
    void informer.run(watch.stop.signal);
    this.#watches.set(key, watch);
    return watch;
  }
}
