import { backoffMs, sleep } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import { sharing } from "../../data/json-sharing.ts";
import type { Logger } from "../../telemetry/log.ts";
import { isOlderVersion, sameJson } from "../api/equality.ts";
import { ApiError, isGone, isVersionTooLarge } from "../api/errors.ts";
import { dropManagedFields } from "../api/managed-fields.ts";
import type { ObjectRef, Resource } from "../api/resources.ts";
import type { KubeObject } from "../api/types.ts";
import type { KubeClient, Reading } from "../client/client.ts";
import { FailureLog } from "./failure-log.ts";
import { noteRestore, restoreSince } from "./restores.ts";

export interface InformerOptions<T> extends Reading {
  /**
   * Lists from the server's watch cache, as the kubelet does: otherwise a field selector may scan all of etcd.
   * The first list may then be a little stale. Later ones go back in time only with etcd itself.
   */
  fromWatchCache?: boolean;
  /** Narrows the selection by what no selector can say. It sees an object whole, with its `managedFields`. */
  filter?: (object: KubeObject) => boolean;
  /** Shrinks an object before it is cached. Its name, namespace, UID and version are kept in any case. */
  transform?: (object: T) => T;
  log: Logger;
  onChange?: (object: T, previous: T | undefined) => void;
  onDelete?: (object: T) => void;
  /**
   * Called for each list but the first, once it is stored and before the other handlers hear of it. etcd may have been
   * restored, so versions that are remembered from before `beganAt`, by `performance.now`, can no longer be compared.
   */
  onRelist?: (beganAt: number) => void;
  /** The order in which handlers hear of the objects of a list. */
  order?: (a: T, b: T) => number;
  /** Called for each list or watch that fails. The informer retries by itself. */
  onError?: (error: unknown) => void;
  pageSize?: number;
  watchTimeoutSeconds?: number;
}

const backoff = { initialMs: 250, maxMs: 10_000 };
const longestRetryAfterMs = 60_000;
/** A watch that lasts this long works, even if it has nothing to report. */
const provenAfterMs = 1000;
const earlyByMs = 5000;

/**
 * A live copy of a set of objects. The store is updated before a handler hears of it, and a handler's throw stops
 * nothing. Changes may be merged, but an object that is replaced under its name is always deleted first.
 * A watch that breaks is followed by a list: a server whose etcd was restored would resume it, in another history.
 */
export class Informer<T extends KubeObject> {
  /** Resolves once the handlers have seen the first list. Never rejects, and stays pending if stopped before that. */
  readonly synced: Promise<void>;
  readonly #client: KubeClient;
  readonly #resource: Resource<T>;
  readonly #options: InformerOptions<T>;
  readonly #failureLog: FailureLog;
  #store = new Map<string, T>();
  #latest: T | undefined;
  #version = "0";
  #listedAt = Infinity;
  #mustList = true;
  #failures = 0;
  #failure: unknown;
  #onSynced: (() => void) | undefined;

  constructor(client: KubeClient, resource: Resource<T>, options: InformerOptions<T>) {
    this.#client = client;
    this.#resource = resource;
    this.#options = options;
    this.#failureLog = new FailureLog(client, options.log, `watch ${resource.plural}`);
    this.synced = new Promise((resolve) => (this.#onSynced = resolve));
  }

  get hasSynced(): boolean {
    return this.#onSynced === undefined;
  }

  /** Why the copy may be stale, until a watch works again. */
  get failure(): unknown {
    return this.#failure;
  }

  /** Every change up to this version has been applied. */
  get version(): string {
    return this.#version;
  }

  get(ref: ObjectRef): T | undefined {
    return this.#store.get(this.#keyOf(ref));
  }

  values(): T[] {
    return [...this.#store.values()];
  }

  /** Never rejects. Resolves once the signal aborts. */
  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      try {
        if (this.#mustList) await this.#list(signal);
        this.#mustList = false;
        if (!(await this.#watch(signal))) await sleep(backoffMs(backoff, ++this.#failures), signal);
      } catch (error) {
        if (signal.aborted) break;
        // A server that is too busy for a watch has not been away, and a list would only add to its load.
        if (!(error instanceof ApiError && error.code === 429)) this.#mustList = true;
        if (!isGone(error) && !isVersionTooLarge(error)) this.#failureLog.failed((this.#failure = error));
        this.#notify(() => this.#options.onError?.(error));
        const askedMs = Math.min(longestRetryAfterMs, (error instanceof ApiError && error.retryAfterMs) || 0);
        await sleep(askedMs + backoffMs(backoff, ++this.#failures), signal);
      }
    }
    this.#failureLog.close();
  }

  async #list(signal: AbortSignal): Promise<void> {
    const { namespace, labelSelector, fieldSelector, fromWatchCache, pageSize, filter, order, shares } = this.#options;
    const beganAt = performance.now();
    let wentBack = false;
    const unwanted = new Set<T>();
    const map = (item: T): T => {
      if (filter?.(item) === false) return (unwanted.add(item), item);
      const cached = this.#store.get(this.#keyOf(item.metadata));
      const [known, version] = [cached?.metadata?.resourceVersion, item.metadata?.resourceVersion];
      wentBack ||= isOlderVersion(version, known);
      const object = this.#prepare(item);
      // Two histories may give one version to different states.
      return cached && known === version && sameJson(cached, object) ? cached : object;
    };
    const options = { namespace, labelSelector, fieldSelector, shares, pageSize, map, signal, timeoutMs: 60_000 };
    // A cache that is asked for a version from before a restore waits seconds for it.
    const floor = restoreSince(this.#client, this.#listedAt)?.version ?? this.#version;
    const notOlderThan = fromWatchCache ? floor : undefined;
    const list = await this.#client.list(this.#resource, { ...options, notOlderThan }).catch((error: unknown) => {
      // The cache lags behind what we have seen, and only etcd has something newer.
      if (notOlderThan && (isVersionTooLarge(error) || isGone(error)))
        return this.#client.list(this.#resource, options);
      throw error;
    });
    signal.throwIfAborted();
    wentBack ||= isOlderVersion(list.resourceVersion, this.#version);
    if (wentBack && !restoreSince(this.#client, this.#listedAt)) {
      noteRestore(this.#client, list.resourceVersion, this.#options.log);
    }
    this.#listedAt = performance.now();
    if (order) list.items.sort(order);
    const before = this.#store;
    this.#store = new Map(
      list.items.filter((item) => !unwanted.has(item)).map((item) => [this.#keyOf(item.metadata), item]),
    );
    this.#version = list.resourceVersion;
    if (this.hasSynced) this.#notify(() => this.#options.onRelist?.(beganAt));
    for (const [key, previous] of before) {
      if (!this.#store.has(key)) this.#notify(() => this.#options.onDelete?.(previous));
    }
    for (const [key, object] of this.#store) if (object !== before.get(key)) this.#changed(object, before.get(key));
    this.#onSynced?.();
    this.#onSynced = undefined;
  }

  /** Whether the watch worked, rather than ending at once with nothing. */
  async #watch(signal: AbortSignal): Promise<boolean> {
    const { namespace, labelSelector, fieldSelector, watchTimeoutSeconds, filter, shares } = this.#options;
    let timer: NodeJS.Timeout | undefined;
    let proven = false;
    let dueAt = Infinity;
    const prove = (): void => {
      proven = true;
      this.#failures = 0;
      this.#failure = undefined;
      this.#failureLog.recovered();
    };
    try {
      await this.#client.watch(this.#resource, {
        namespace,
        labelSelector,
        fieldSelector,
        shares,
        signal,
        resourceVersion: this.#version,
        timeoutSeconds: watchTimeoutSeconds,
        onOpen: (timeoutSeconds) => {
          timer = setTimeout(prove, provenAfterMs);
          dueAt = performance.now() + timeoutSeconds * 1000;
        },
        onEvent: (type, object) => {
          if (!proven) prove();
          this.#version = object.metadata?.resourceVersion || this.#version;
          if (type === "BOOKMARK" || signal.aborted) return;
          const isGoneForUs = type === "DELETED" || filter?.(object) === false;
          this.#apply(this.#prepare(object), isGoneForUs);
        },
      });
      // A server that shuts down in good order ends its watches early.
      this.#mustList = performance.now() < dueAt - earlyByMs;
      return proven;
    } finally {
      clearTimeout(timer);
    }
  }

  #apply(object: T, deleted: boolean): void {
    const key = this.#keyOf(object.metadata);
    const previous = this.#store.get(key);
    if (!deleted) {
      this.#store.set(key, object);
      this.#changed(object, previous);
    } else if (previous) {
      this.#store.delete(key);
      this.#notify(() => this.#options.onDelete?.(isSame(previous, object) ? object : previous));
    }
  }

  #changed(object: T, previous: T | undefined): void {
    const replaced = previous !== undefined && !isSame(previous, object);
    if (replaced) this.#notify(() => this.#options.onDelete?.(previous));
    this.#notify(() => this.#options.onChange?.(object, replaced ? undefined : previous));
  }

  #prepare(object: T): T {
    const { transform } = this.#options;
    dropManagedFields(object);
    if (!transform) return this.#options.shares ? this.#shared(object) : object;
    const { name, namespace, uid, resourceVersion } = object.metadata ?? {};
    try {
      const shrunk = transform(object);
      const identity = { name, uid, resourceVersion, ...(namespace && { namespace }) };
      return { ...shrunk, metadata: { ...shrunk.metadata, ...identity } };
    } catch (error) {
      this.#handlerFailed(error);
      return object;
    }
  }

  /** An object is most like its own last version, or else like its sibling, and its status like the last that changed. */
  #shared(object: T): T {
    const latest: (KubeObject & { status?: unknown }) | undefined = this.#latest;
    const sibling = latest?.metadata?.generateName === object.metadata?.generateName ? latest : undefined;
    const known = { ...(this.#store.get(this.#keyOf(object.metadata)) ?? sibling), status: sibling?.status };
    return (this.#latest = sharing(object, known));
  }

  #notify(handler: () => unknown): void {
    try {
      const result = handler();
      if (result instanceof Promise) result.catch((error: unknown) => this.#handlerFailed(error));
    } catch (error) {
      this.#handlerFailed(error);
    }
  }

  #handlerFailed(error: unknown): void {
    this.#options.log.error({ resource: this.#resource.plural, error: messageOf(error) }, "a watch handler failed");
  }

  #keyOf({ namespace = this.#options.namespace, name = "" }: Partial<ObjectRef> = {}): string {
    return this.#resource.namespaced ? `${namespace}/${name}` : name;
  }
}

function isSame(a: KubeObject | undefined, b: KubeObject): boolean {
  return a?.metadata?.uid === b.metadata?.uid;
}
