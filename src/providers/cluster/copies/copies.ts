import {
  ApiError,
  ignoreNotFound,
  isConflict,
  isForbidden,
  isNotFound,
  type KubeObject,
  logRetry,
  type ObjectRef,
  type Resource,
  sameJson,
  WorkQueue,
} from "../../../exports/kube.ts";
import { isMap, messageOf, obtain, WaitingError, withDeadline } from "../../../exports/sdk.ts";
import { homeUid } from "../keys.ts";
import { newer, Owned } from "../remote/owned.ts";
import { marked } from "../remote/ownership.ts";
import type { Remote } from "../remote/remote.ts";
import { withoutCarried } from "./exposure.ts";

type Copy = KubeObject & { spec?: object };

interface Entry<T> {
  ref: ObjectRef;
  /** `null` means that there must be nothing of this name, and undefined that what is there stays. */
  wanted: T | null | undefined;
  /** The answer to our last write, and what that was meant to make. A webhook may have changed it. */
  written?: { object: T; from: T };
  /** The UID of the last copy that was seen to go since a write began. The write's answer may come after that news. */
  goneUid?: string;
  turn: Promise<unknown>;
}

export interface CopiesOptions<T> {
  /** Whether a copy that nobody asks for may go. At the start it may only not have been asked for yet. */
  mayRemove(ref: ObjectRef): boolean;
  /** Somebody else has come to have the name. */
  onTaken?(ref: ObjectRef): void;
  /** What to try to create, if the remote refuses the copy as it is. */
  fallback?(this: void, wanted: T): T;
  /** `wanted` as it can be laid over what is stored. */
  forUpdate?(this: void, wanted: T, stored: T): T;
  /** No update could make the one out of the other. */
  mustReplace?(this: void, wanted: T, stored: T): boolean;
  /** A copy has come, changed or gone, or the first list has come. */
  onChange?(this: void, ref?: ObjectRef): void;
}

const listDeadlineMs = 10_000;

export class NameTakenError extends WaitingError {
  readonly taken: { kind: string; name: string };

  constructor(message: string, kind: string, name: string) {
    super(message, "RemoteConflict");
    this.taken = { kind, name };
  }
}

function keyOf({ namespace, name }: Partial<ObjectRef> = {}): string {
  return `${namespace}/${name}`;
}

/** Our copies of one kind in the remote cluster. Tampering is undone, and an object that is not ours is never touched. */
export class Copies<T extends Copy> {
  readonly #remote: Remote;
  readonly #resource: Resource<T>;
  readonly #options: CopiesOptions<T>;
  readonly #owned: Owned<T>;
  readonly #entries = new Map<string, Entry<T>>();
  readonly #queue: WorkQueue<string>;
  #failure: unknown;

  constructor(remote: Remote, resource: Resource<T>, options: CopiesOptions<T>) {
    [this.#remote, this.#resource, this.#options] = [remote, resource, options];
    this.#queue = new WorkQueue({
      name: "cluster_copies",
      concurrency: 8,
      backoff: { initialMs: 250, maxMs: 30_000 },
      work: (key) => this.#repair(key),
      onError: (copy, error, failures) =>
        logRetry(remote.log, { kind: resource.kind, copy }, "cannot keep a copy", error, failures),
    });
    this.#owned = new Owned(remote, resource, {
      onChange: ({ metadata }) => {
        this.#queue.add(keyOf(metadata));
        options.onChange?.({ namespace: metadata?.namespace, name: metadata?.name ?? "" });
      },
      onDelete: ({ metadata }) => {
        const entry = this.#entries.get(keyOf(metadata));
        if (entry) {
          entry.goneUid = metadata?.uid;
          if (entry.written?.object.metadata?.uid === entry.goneUid) entry.written = undefined;
          this.#queue.add(keyOf(metadata));
        }
        options.onChange?.({ namespace: metadata?.namespace, name: metadata?.name ?? "" });
      },
      onRelist: () => {
        for (const [key, entry] of this.#entries) {
          const version = entry.written?.object.metadata?.resourceVersion;
          if (!entry.written || version === this.#owned.get(entry.ref)?.metadata?.resourceVersion) continue;
          entry.written = undefined;
          this.#queue.add(key);
        }
      },
      onError: (error) => (this.#failure = error),
    });
    void this.#owned.synced.then(() => this.#queue.run(remote.signal));
    void this.#owned.synced.then(() => options.onChange?.());
  }

  get synced(): Promise<unknown> {
    return this.#owned.synced;
  }

  get isEmpty(): boolean {
    return this.#owned.hasSynced && this.#owned.values().length === 0;
  }

  /** The account has not been let list this kind, as one with the rights of an earlier release. */
  get isDenied(): boolean {
    return !this.#owned.hasSynced && isForbidden(this.#failure);
  }

  /** Undefined until they are known. */
  get all(): T[] | undefined {
    return this.#owned.hasSynced ? this.#owned.values() : undefined;
  }

  get isListed(): boolean {
    return this.#owned.hasSynced;
  }

  /** Resolves once `get` knows, or has had its time to. After a failed list there is nothing to wait for. */
  async listed(): Promise<void> {
    if (this.#owned.hasSynced || this.#failure) return;
    await withDeadline(listDeadlineMs, this.#remote.signal, () => this.synced).catch(() => {});
  }

  /** Asks the remote cluster, and throws if somebody else has the name. */
  async findOwn(ref: ObjectRef): Promise<T | undefined> {
    const found = await this.#remote.client.find(this.#resource, ref, { signal: this.#remote.signal });
    if (!found || this.#remote.owns(found)) return found;
    const message = `The remote cluster has a ${this.#resource.kind} ${keyOf(ref)} that is not this node's.`;
    throw new NameTakenError(message, this.#resource.kind, ref.name);
  }

  /** Throws if it is not known. */
  get(ref: ObjectRef): T | undefined {
    if (!this.#owned.hasSynced) {
      throw new Error(
        `the remote cluster's ${this.#resource.plural} are not known yet: ${messageOf(this.#failure ?? "no answer")}`,
      );
    }
    return newer(this.#owned.get(ref), this.#entries.get(keyOf(ref))?.written?.object);
  }

  /** Leaves a copy as it is, until `put` or `drop`. */
  hold(ref: ObjectRef): void {
    this.#entry(ref);
  }

  /** Resolves once the copy is as wanted, and keeps it so. After a rejection it is tried again in the background. */
  async put(ref: ObjectRef, wanted: T | null): Promise<void> {
    const entry = this.#entry(ref);
    const metadata = marked(this.#remote.origin, this.#resource.kind, { ...wanted?.metadata, ...ref });
    const ours = wanted && { ...wanted, metadata };
    if (JSON.stringify(ours) !== JSON.stringify(entry.wanted)) entry.wanted = ours;
    await this.#sync(entry).catch((error: unknown) => {
      this.#queue.addAfter(keyOf(ref), 1000);
      throw error;
    });
  }

  drop(ref: ObjectRef): void {
    this.#entries.delete(keyOf(ref));
    this.#queue.add(keyOf(ref));
  }

  /** `mayRemove` has changed its mind. */
  sweep(): void {
    for (const { metadata } of this.#owned.values())
      if (!this.#entries.has(keyOf(metadata))) this.#queue.add(keyOf(metadata));
  }

  #entry(ref: ObjectRef): Entry<T> {
    return obtain(this.#entries, keyOf(ref), () => ({ ref, wanted: undefined, turn: Promise.resolve() }));
  }

  async #repair(key: string): Promise<void> {
    const entry = this.#entries.get(key);
    if (entry) {
      return this.#sync(entry).catch((error: unknown) => {
        if (error instanceof WaitingError) this.#options.onTaken?.(entry.ref);
        throw error;
      });
    }
    const [namespace, name = ""] = key.split("/");
    const stray = this.#owned.get({ namespace, name });
    if (stray && this.#options.mayRemove({ namespace, name })) await this.#delete(stray);
  }

  #sync(entry: Entry<T>): Promise<void> {
    const done = entry.turn.then(() => this.#write(entry));
    entry.turn = done.catch(() => {});
    return done;
  }

  async #write(entry: Entry<T>): Promise<void> {
    const { ref, wanted, written } = entry;
    if (wanted === undefined || this.#entries.get(keyOf(ref)) !== entry) return;
    let stored = this.get(ref);
    if (wanted === null) {
      // A pod that names a Secret which it does not have at home must not get a stranger's.
      stored ??= await this.findOwn(ref);
      entry.written = undefined;
      return stored && this.#delete(stored);
    }
    if (
      stored &&
      written?.from === wanted &&
      written.object.metadata?.resourceVersion === stored.metadata?.resourceVersion
    )
      return;
    entry.goneUid = undefined;
    const object = await this.#bring(stored, wanted).catch(async (error: unknown) => {
      if (!isConflict(error) && !isNotFound(error)) throw error;
      return this.#bring(await this.findOwn(ref), wanted);
    });
    entry.written = object.metadata?.uid === entry.goneUid ? undefined : { object, from: wanted };
  }

  async #bring(stored: T | undefined, wanted: T): Promise<T> {
    const { client, signal } = this.#remote;
    const { fallback, mustReplace, forUpdate = (same: T): T => same } = this.#options;
    const isInvalid = (error: unknown): boolean => error instanceof ApiError && error.code === 422;
    const sourceOf = ({ metadata }: T): string | undefined => metadata?.annotations?.[homeUid];
    if (stored && sourceOf(stored) === sourceOf(wanted) && !mustReplace?.(wanted, stored)) {
      const { metadata, spec, ...content } = forUpdate(wanted, stored);
      const labels = { ...stored.metadata?.labels, ...metadata?.labels };
      const annotations = { ...withoutCarried(stored.metadata), ...metadata?.annotations };
      const merged = {
        ...stored,
        ...content,
        metadata: { ...stored.metadata, labels, annotations },
        spec: spec && { ...stored.spec, ...spec },
      };
      if (isAlike(stored, merged)) return stored;
      try {
        return await client.update(this.#resource, merged, { signal });
      } catch (error) {
        if (!isInvalid(error) || !/immutable|may not change/.test(messageOf(error))) throw error;
      }
    }
    if (stored) await this.#delete(stored);
    return client.create(this.#resource, wanted, { signal }).catch((error: unknown) => {
      if (!fallback || !isInvalid(error)) throw error;
      return client.create(this.#resource, fallback(wanted), { signal });
    });
  }

  async #delete({ metadata: { namespace, name = "", uid } = {} }: T): Promise<void> {
    const { client, signal } = this.#remote;
    await client
      .delete(this.#resource, { namespace, name }, { uid, signal })
      .catch((error: unknown) => isConflict(error) || ignoreNotFound(error));
  }
}

const mapsOfUsers = new Set(["data", "binaryData", "selector", "matchLabels", "annotations"]);

/** To `sameJson`, a key with an empty value is no key. In a ConfigMap it is an empty file, and in a selector a condition. */
function isAlike(a: Copy, b: Copy): boolean {
  const boxed = (key: string, value: unknown): unknown =>
    mapsOfUsers.has(key) && isMap(value)
      ? Object.fromEntries(Object.entries(value).map(([name, one]) => [name, one === "" ? [one] : one]))
      : value;
  const [first, second] = [a, b].map((copy): unknown => JSON.parse(JSON.stringify(copy, boxed)));
  return sameJson(first, second);
}
