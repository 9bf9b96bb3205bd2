import {
  type EventRecorder,
  type KubeObject,
  logRetry,
  type ObjectCache,
  type ObjectRef,
  objectReference,
  type Resource,
  type Subscriber,
  WorkQueue,
} from "../../../exports/kube.ts";
import { messageOf } from "../../../exports/sdk.ts";
import { optsOut } from "../keys.ts";
import type { Remote } from "../remote/remote.ts";
import { Copies, type CopiesOptions } from "./copies.ts";

/** Gives objects at home. The copy that asked is made anew when they change. */
export type Read = <T extends KubeObject>(resource: Resource<T>, namespace?: string) => Promise<T[]>;

export interface ReflectorSettings {
  cache: ObjectCache;
  events: EventRecorder;
  remote: Remote;
  node: string;
  mayRemove(this: void, ref: ObjectRef): boolean;
}

export interface ReflectorOptions<T> extends Pick<CopiesOptions<T>, "forUpdate" | "mustReplace" | "onChange"> {
  /** Default: all that do not opt out. */
  selects?(this: void, object: T): boolean;
  /** Called after each pass over a namespace, with the objects that were to be copied. */
  afterCopying?(this: void, home: string, there: string, objects: T[]): Promise<void>;
}

export interface Failure<T> {
  object: T;
  error: unknown;
}

/** A namespace at home that has pods here. */
interface Reflection<T> extends Subscriber {
  home: string;
  there: string;
  names: Set<string>;
  failures: Failure<T>[];
  /** The objects themselves have changed, so a new pod waits for their copies. */
  isStale: boolean;
  /** Follows what else the copies depend on, for which no pod waits. */
  context: Subscriber;
  isListed: boolean;
  turn: Promise<unknown>;
}

/** A copy may depend on every pod of its namespace, and those change in bursts. */
const gapMs = 100;
const retryMs = 10_000;

/** Keeps a copy of each object of one kind, in the namespaces that have pods here. */
export class Reflector<T extends KubeObject & { spec?: object }> {
  readonly copies: Copies<T>;
  readonly #settings: ReflectorSettings;
  readonly #resource: Resource<T>;
  readonly #copyOf: (object: T, read: Read) => Promise<T>;
  readonly #options: ReflectorOptions<T>;
  readonly #reflections = new Map<string, Reflection<T>>();
  readonly #queue: WorkQueue<Reflection<T>>;

  constructor(
    settings: ReflectorSettings,
    resource: Resource<T>,
    copyOf: (object: T, read: Read) => Promise<T>,
    options: ReflectorOptions<T> = {},
  ) {
    const { remote } = settings;
    const at = ({ namespace }: ObjectRef): Reflection<T> | undefined =>
      [...this.#reflections.values()].find(({ there }) => there === namespace);
    [this.#settings, this.#resource, this.#copyOf, this.#options] = [settings, resource, copyOf, options];
    this.copies = new Copies(remote, resource, {
      ...options,
      mayRemove: (ref) => settings.mayRemove(ref) && at(ref)?.isListed !== false,
      onTaken: (ref) => at(ref)?.sourceChanged(),
    });
    this.#queue = new WorkQueue({
      name: `cluster_${resource.plural}`,
      concurrency: 8,
      backoff: { initialMs: 250, maxMs: retryMs },
      work: async (one) => ((await this.#catchUp(one, true)).length > 0 ? { againInMs: retryMs } : undefined),
      onError: ({ home }, error, failures) =>
        logRetry(remote.log, { namespace: home }, `cannot copy ${resource.plural}`, error, failures),
    });
    void this.#queue.run(remote.signal);
  }

  open(home: string, there: string): void {
    if (this.#reflections.has(home)) return;
    const reflection: Reflection<T> = {
      home,
      there,
      names: new Set(),
      failures: [],
      isStale: true,
      context: { sourceChanged: () => this.#queue.addAfter(reflection, gapMs) },
      isListed: false,
      turn: Promise.resolve(),
      sourceChanged: () => {
        reflection.isStale = true;
        this.#queue.addAfter(reflection, gapMs);
      },
    };
    this.#reflections.set(home, reflection);
    reflection.sourceChanged();
  }

  /** Resolves once the namespace's copies are current, with those that could not be made. */
  async bring(home: string): Promise<Failure<T>[]> {
    const reflection = this.#reflections.get(home);
    return reflection ? this.#catchUp(reflection, false) : [];
  }

  close(home: string): void {
    const reflection = this.#reflections.get(home);
    if (!reflection) return;
    this.#reflections.delete(home);
    this.#unfollow(reflection);
    for (const name of reflection.names) this.copies.drop({ namespace: reflection.there, name });
  }

  networkChanged(): void {
    for (const reflection of this.#reflections.values()) reflection.sourceChanged();
  }

  #isOpen(reflection: Reflection<T>): boolean {
    return this.#reflections.get(reflection.home) === reflection;
  }

  #unfollow(reflection: Reflection<T>): void {
    for (const subscriber of [reflection, reflection.context]) this.#settings.cache.release(subscriber);
  }

  #catchUp(reflection: Reflection<T>, always: boolean): Promise<Failure<T>[]> {
    const done = reflection.turn.then(async () => {
      if (this.#isOpen(reflection) && (always || reflection.isStale || reflection.failures.length > 0)) {
        reflection.isStale = false;
        await this.#copyAll(reflection).catch((error: unknown) => {
          reflection.isStale = true;
          throw error;
        });
      }
      return reflection.failures;
    });
    reflection.turn = done.catch(() => {});
    return done;
  }

  async #copyAll(reflection: Reflection<T>): Promise<void> {
    const { cache, events, node } = this.#settings;
    const { home, there: namespace } = reflection;
    // What is not read again is no longer followed.
    cache.release(reflection.context);
    const read: Read = (resource, within) => cache.read(reflection.context, resource, { namespace: within });
    const all = await cache.read(reflection, this.#resource, { namespace: home });
    const objects = all.filter((object) => !optsOut(object.metadata) && this.#options.selects?.(object) !== false);
    const copies = await Promise.all(objects.map((object) => this.#copyOf(object, read)));
    if (objects.length > 0) await this.copies.listed();
    if (!this.#isOpen(reflection)) return this.#unfollow(reflection);

    const nameOf = ({ metadata }: T): string => metadata?.name ?? "";
    const names = new Set(objects.map(nameOf));
    const gone = [...reflection.names].filter((name) => !names.has(name));
    reflection.names = names;
    const failures: Failure<T>[] = [];
    await Promise.all(
      objects.map((object, index) =>
        this.copies.put({ namespace, name: nameOf(object) }, copies[index] ?? null).catch((error: unknown) => {
          failures.push({ object, error });
          events.record(objectReference(this.#resource, object), notCopied(node, error));
        }),
      ),
    );
    // Only now, so that a policy which was renamed leaves no gap.
    for (const name of gone) this.copies.drop({ namespace, name });
    reflection.failures = failures;
    if (this.#isOpen(reflection)) await this.#options.afterCopying?.(home, namespace, objects);
    if (reflection.isListed) return;
    reflection.isListed = true;
    this.copies.sweep();
  }
}

export function notCopied(node: string, error: unknown): Parameters<EventRecorder["record"]>[1] {
  return {
    type: "Warning",
    reason: "FailedReflection",
    message: `Not copied for the node ${node}: ${messageOf(error)}`,
  };
}
