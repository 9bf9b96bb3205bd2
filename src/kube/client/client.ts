import type { Duplex, Readable } from "node:stream";
import { ApiError, ignoreNotFound, isGone } from "../api/errors.ts";
import { type ObjectRef, pods, type Resource } from "../api/resources.ts";
import type { KubeObject, Status } from "../api/types.ts";
import type { Connection } from "./connection/types.ts";
import { metadataAccept, versionIn } from "./metadata-answer.ts";
import { collectionPath, objectPath, query, type Parameters } from "./paths.ts";
import { isProtobuf, protobufType } from "./protobuf/envelope.ts";
import { PodFormat } from "./protobuf/pod-format.ts";
import { UnknownFieldError } from "./protobuf/wire.ts";
import { parseObject } from "./transport/answer.ts";
import { BadAnswerError } from "./transport/bad-answer.ts";
import { type CallOptions, type Request, Transport, type TransportOptions } from "./transport/transport.ts";

export type { Priority } from "./transport/limiter.ts";
export type ClientOptions = TransportOptions;

export interface RequestOptions extends CallOptions {
  subresource?: string;
  /** Of a create or an update: the server checks it, and stores nothing. */
  dryRun?: boolean;
  /** Of the same: a field that the server does not know is refused, and not dropped. */
  isStrict?: boolean;
  /** @internal Of the same: gives the object as it was sent, with its new version, and not as it was stored. That costs both sides less. */
  asSent?: boolean;
}

export interface Selection {
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
}

export interface Reading extends Selection {
  /** Objects may share the parts in which they are alike, for less memory. Pods then also cost the server less. */
  shares?: boolean;
}

export interface ListOptions<T> extends Reading, CallOptions {
  /** Lets the server's watch cache answer, in one piece, with a state at least this new. "0" is any state. */
  notOlderThan?: string;
  /** Default: 500. */
  pageSize?: number;
  /** @internal Applied as each page arrives, so that what it drops is never all in memory at once. */
  map?: (item: T) => T;
}

export interface WatchOptions<T> extends Reading {
  resourceVersion: string;
  signal?: AbortSignal;
  /** When the server is to end the watch. By default it is drawn at random, so that watches do not all end together. */
  timeoutSeconds?: number;
  /** Is told after how long the server is to end the watch. */
  onOpen?: (timeoutSeconds: number) => void;
  onEvent: (type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK", object: T) => void;
}

const patchTypes = {
  merge: "application/merge-patch+json",
  strategic: "application/strategic-merge-patch+json",
  json: "application/json-patch+json",
};

/**
 * A client of the Kubernetes API. Objects are plain JSON, so fields that it does not know survive.
 * A call rejects with an `ApiError` if the server refuses, a `NetworkError` if no answer comes, or its signal's reason.
 */
export class KubeClient {
  readonly server: URL;
  /** @internal For a program that calls the API server as this client does. */
  readonly connection: Connection;
  readonly #transport: Transport;
  readonly #podFormat: PodFormat;

  constructor(connection: Connection, options: ClientOptions) {
    this.server = connection.server;
    this.connection = connection;
    this.#transport = new Transport(connection, options);
    this.#podFormat = new PodFormat(options.log);
  }

  /** False from the moment that an outage is logged until the next answer. */
  get reachable(): boolean {
    return this.#transport.reachability.reachable;
  }

  /** @internal When the last outage ended, by `performance.now`. */
  get recoveredAt(): number {
    return this.#transport.reachability.recoveredAt;
  }

  async get<T>(resource: Resource<T>, ref: ObjectRef, options: RequestOptions = {}): Promise<T> {
    const path = objectPath(resource, ref, options.subresource);
    return (await this.#transport.request({ method: "GET", path, repeatable: true }, options)) as T;
  }

  /** Undefined only if the server says that the object does not exist. */
  find<T>(resource: Resource<T>, ref: ObjectRef, options?: RequestOptions): Promise<T | undefined> {
    return this.get(resource, ref, options).catch(ignoreNotFound);
  }

  /** One consistent state, read in pages. The deadline is for each page. */
  async list<T extends KubeObject>(
    resource: Resource<T>,
    options: ListOptions<T> = {},
  ): Promise<{ items: T[]; resourceVersion: string }> {
    const { namespace, labelSelector, fieldSelector, notOlderThan, pageSize = 500, map } = options;
    // With a limit, older servers would pass over their cache.
    const extent = notOlderThan
      ? { resourceVersion: notOlderThan, resourceVersionMatch: "NotOlderThan" }
      : { limit: pageSize };
    const { trim = String } = resource;
    const accept = this.#protobufOffer(resource, options);
    const decode = (body: Buffer): object =>
      isProtobuf(body) ? this.#podFormat.decode(body) : parseObject(trim(body.toString()));
    const answer = accept ? { accept, decode } : undefined;
    const items: T[] = [];
    for (let token: string | undefined; ;) {
      const parameters = { labelSelector, fieldSelector, ...(token ? { limit: pageSize, continue: token } : extent) };
      const path = collectionPath(resource, namespace) + query(parameters);
      let page: { items?: T[] | null; metadata?: { resourceVersion?: string; continue?: string } };
      try {
        page = await this.#transport.request({ method: "GET", path, trim, answer, repeatable: true }, options);
      } catch (error) {
        if (error instanceof UnknownFieldError) return this.list(resource, options);
        // Pages that outlast the server's history once may do so every time.
        if (token && pageSize > 0 && isGone(error)) return this.list(resource, { ...options, pageSize: 0 });
        throw error;
      }
      if (page.items === undefined) throw new BadAnswerError(`the answer is not a list of ${resource.plural}`);
      for (const item of page.items ?? []) {
        Object.assign(item, { apiVersion: item.apiVersion ?? resource.apiVersion, kind: item.kind ?? resource.kind });
        items.push(map ? map(item) : item);
      }
      token = page.metadata?.continue;
      if (!token) return { items, resourceVersion: page.metadata?.resourceVersion ?? "" };
    }
  }

  /** Reports changes after a version. Resolves when the server ends the watch, and rejects if it breaks or overruns. */
  async watch<T extends KubeObject>(resource: Resource<T>, options: WatchOptions<T>): Promise<void> {
    const { namespace, labelSelector, fieldSelector, resourceVersion, signal, onOpen, onEvent } = options;
    const collection = collectionPath(resource, namespace);
    const parameters = { watch: "true", allowWatchBookmarks: "true", resourceVersion, labelSelector, fieldSelector };
    let timeoutSeconds = 0;
    const plan = (pinged: boolean): { path: string; limitMs: number } => {
      // Without PINGs, only a watch that overruns shows a dead link, so watches are short.
      timeoutSeconds = options.timeoutSeconds ?? Math.round((pinged ? 240 : 45) * (1 + Math.random() / 2));
      const limitMs = (timeoutSeconds + Math.min(timeoutSeconds, 10)) * 1000;
      return { path: collection + query({ ...parameters, timeoutSeconds }), limitMs };
    };
    const onObject = ({ type, object }: { type?: string; object?: T }): void => {
      if (type === "ERROR") throw new ApiError((object ?? {}) as Status);
      const known = type === "ADDED" || type === "MODIFIED" || type === "DELETED" || type === "BOOKMARK";
      if (!known || !object?.metadata) throw new BadAnswerError(`the watch of ${resource.plural} sent no valid event`);
      onEvent(type, object);
    };
    const accept = this.#protobufOffer(resource, options);
    const frames = accept ? { accept, decode: (frame: Buffer) => this.#podFormat.decodeEvent(frame) } : undefined;
    const stream = { plan, onOpen: () => onOpen?.(timeoutSeconds), onObject, trim: resource.trim, frames };
    // It ends before the event with that field, and the next watch is in JSON.
    await this.#transport.stream(stream, { signal }).catch((error: unknown) => {
      if (!(error instanceof UnknownFieldError)) throw error;
    });
  }

  /** A subresource that is no object, such as a log. The deadline is for its opening, and the signal also ends it. */
  read(
    resource: Resource<unknown>,
    ref: ObjectRef,
    options: CallOptions & { subresource: string; parameters: Parameters },
  ): Promise<Readable> {
    return this.#transport.open(objectPath(resource, ref, options.subresource) + query(options.parameters), options);
  }

  /** @internal The body at any path, as it comes. The signal also ends it. */
  readPath(path: string, options: CallOptions): Promise<Readable> {
    return this.#transport.open(path, options);
  }

  /** @internal The connection of an exec, an attach or a port-forward. The signal also ends it. */
  connect(
    resource: Resource<unknown>,
    ref: ObjectRef,
    options: CallOptions & { subresource: string; parameters: Parameters; protocol: string },
  ): Promise<Duplex> {
    const path = objectPath(resource, ref, options.subresource) + query(options.parameters);
    return this.#transport.upgrade(path, options.protocol, options);
  }

  /** A subresource may take a kind of its own, such as a TokenRequest. Its `metadata` then names the parent. */
  create<B extends KubeObject>(
    resource: Resource<unknown>,
    object: B,
    options: RequestOptions & { subresource: string },
  ): Promise<B>;
  create<T extends KubeObject>(resource: Resource<T>, object: NoInfer<T>, options?: RequestOptions): Promise<T>;
  async create(resource: Resource<unknown>, object: KubeObject, options: RequestOptions = {}): Promise<KubeObject> {
    const { subresource } = options;
    const path = subresource
      ? objectPath(resource, object.metadata, subresource)
      : collectionPath(resource, object.metadata?.namespace);
    const body = subresource ? object : typed(resource, object);
    const request = {
      method: "POST",
      path: path + writeQuery(options),
      body,
      encode: resource.encode,
      answer: answerTo(object, options),
    };
    return this.#transport.request({ ...request, repeatable: resource.review ?? false }, options);
  }

  /** Creates with server-side apply, the only way that RBAC can limit to a name. It needs `patch` beside `create`. `force` takes over the fields that others have set. */
  async createByName<T extends KubeObject>(
    resource: Resource<T>,
    object: NoInfer<T>,
    options: RequestOptions & { force?: boolean } = {},
  ): Promise<T> {
    const force = options.force ? "true" : undefined;
    const path = objectPath(resource, object.metadata) + query({ fieldManager: "farlet", force });
    const request = {
      method: "PATCH",
      path,
      body: typed(resource, object),
      contentType: "application/apply-patch+yaml",
    };
    return (await this.#transport.request({ ...request, repeatable: true }, options)) as T;
  }

  async update<T extends KubeObject>(
    resource: Resource<T>,
    object: NoInfer<T>,
    options: RequestOptions = {},
  ): Promise<T> {
    const path = objectPath(resource, object.metadata, options.subresource) + writeQuery(options);
    const json = typed(resource, object);
    const bytes = options.asSent && Object.is(resource, pods) ? this.#podFormat.encode(json) : undefined;
    const request = {
      method: "PUT",
      path,
      body: bytes ?? json,
      contentType: bytes && protobufType,
      encode: resource.encode,
      trim: resource.trim,
      answer: answerTo(object, options),
    };
    return (await this.#transport.request({ ...request, repeatable: isConditional(object) }, options)) as T;
  }

  async patch<T>(
    resource: Resource<T>,
    ref: ObjectRef,
    patch: unknown,
    options: RequestOptions & { type: keyof typeof patchTypes },
  ): Promise<T> {
    const path = objectPath(resource, ref, options.subresource);
    const contentType = patchTypes[options.type];
    const request = { method: "PATCH", path, body: patch, contentType, repeatable: isConditional(patch) };
    return (await this.#transport.request(request, options)) as T;
  }

  /** With `uid` or `resourceVersion`, any other object of that name is left alone, and the call fails with a conflict. */
  async delete(
    resource: Resource<unknown>,
    ref: ObjectRef,
    options: RequestOptions & { uid?: string; resourceVersion?: string; gracePeriodSeconds?: number } = {},
  ): Promise<void> {
    const { uid, resourceVersion, gracePeriodSeconds, subresource } = options;
    const path = objectPath(resource, ref, subresource);
    const preconditions = (uid ?? resourceVersion) === undefined ? undefined : { uid, resourceVersion };
    const body = { apiVersion: "v1", kind: "DeleteOptions", gracePeriodSeconds, preconditions };
    await this.#transport.request({ method: "DELETE", path, body, repeatable: uid !== undefined }, options);
  }

  /** @internal */
  version(signal?: AbortSignal): Promise<{ minor: string; gitVersion: string }> {
    return this.#transport.request({ method: "GET", path: "/version", repeatable: true }, { signal }) as Promise<never>;
  }

  /** @internal What the server serves beneath a path such as `/apis`. */
  discover(path: string, signal?: AbortSignal): Promise<object> {
    return this.#transport.request({ method: "GET", path, repeatable: true }, { signal });
  }

  /** @internal This host's address on a connection to the API server, or to its proxy. */
  localAddress(signal?: AbortSignal): Promise<string> {
    return this.#transport.localAddress(signal);
  }

  /** Fails every call, now and later, and closes every socket. Only for a client that you made. */
  close(): void {
    this.#transport.close();
  }

  #protobufOffer(resource: Resource<unknown>, { shares }: Reading): string | undefined {
    return shares && resource === pods ? this.#podFormat.accept : undefined;
  }
}

function answerTo(object: KubeObject, { asSent }: RequestOptions): Request["answer"] {
  const decode = (body: Buffer): object => ({
    ...object,
    metadata: { ...object.metadata, resourceVersion: versionIn(body) },
  });
  return asSent ? { accept: metadataAccept, decode } : undefined;
}

function writeQuery({ dryRun, isStrict }: RequestOptions): string {
  if (!dryRun && !isStrict) return "";
  return query({ dryRun: dryRun ? "All" : undefined, fieldValidation: isStrict ? "Strict" : undefined });
}

function typed({ apiVersion, kind }: Resource<unknown>, object: KubeObject): KubeObject {
  return object.apiVersion && object.kind ? object : { apiVersion, kind, ...object };
}

/** A write that names the version it replaces can take effect only once. */
function isConditional(body: unknown): boolean {
  return Boolean((body as KubeObject | undefined)?.metadata?.resourceVersion);
}
