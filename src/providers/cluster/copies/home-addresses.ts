import {
  type EventRecorder,
  ignoreNotFound,
  Informer,
  isConflict,
  isForbidden,
  logRetry,
  type ObjectRef,
  objectReference,
  type Resource,
  WorkQueue,
} from "../../../exports/kube.ts";
import { childController, messageOf, type ProviderContext } from "../../../exports/sdk.ts";
import { homeUid } from "../keys.ts";
import { addressAnnotation, type Addressed, addressesOf, addressPatch, notesOf } from "./address-patch.ts";
import type { Copies } from "./copies.ts";

export interface AddressSettings<T extends Addressed> {
  resource: Resource<T>;
  /** Whether copies of this kind can have addresses. If not, it only takes back those of an earlier configuration. */
  isExposed: boolean;
  /** Only such an object is followed. */
  mayHaveAddress(this: void, object: T): boolean;
  events: EventRecorder;
  remoteNameOf(this: void, namespace: string): string | undefined;
  copies(this: void): Copies<T>;
}

/** Shows the addresses of our copies of one kind on their objects at home, for as long as the copies have them. */
export class HomeAddresses<T extends Addressed> {
  readonly #context: ProviderContext;
  readonly #settings: AddressSettings<T>;
  readonly #informers: Informer<T>[];
  readonly #queue: WorkQueue<string>;
  readonly #stop: AbortController;

  constructor(context: ProviderContext, settings: AddressSettings<T>) {
    const { client, log, namespaces } = context;
    const { resource, mayHaveAddress } = settings;
    [this.#context, this.#settings, this.#stop] = [context, settings, childController(context.signal)];
    this.#queue = new WorkQueue({
      name: "cluster_addresses",
      concurrency: 4,
      backoff: { initialMs: 250, maxMs: 30_000 },
      work: (key) => this.#show(key),
      onError: (object, error, failures) => logRetry(log, { object }, "cannot show an address", error, failures),
    });
    this.#informers = (namespaces ?? [undefined]).map(
      (namespace) =>
        new Informer(client, resource, {
          namespace,
          log,
          filter: (object) => this.#bearsNote(object) || (settings.isExposed && mayHaveAddress(object as T)),
          transform: (object) =>
            ({ metadata: { annotations: notesOf(object) }, status: object.status }) as Addressed as T,
          onChange: (object) => this.#add(object),
          onDelete: () => this.#stopIfDone(),
          onError: (error) => isForbidden(error) && !settings.isExposed && this.#stop.abort(),
        }),
    );
    for (const part of [this.#queue, ...this.#informers]) void part.run(this.#stop.signal);
    for (const { synced } of this.#informers) void synced.then(() => this.#stopIfDone());
  }

  /** No object at home shows an address of ours. */
  get isEmpty(): boolean {
    return !this.#objects().some((object) => this.#bearsNote(object));
  }

  /** Without `ref`, any may have. */
  copyChanged(ref?: ObjectRef): void {
    for (const object of this.#objects()) if (!ref || object.metadata?.name === ref.name) this.#add(object);
  }

  #objects(): T[] {
    return this.#informers.flatMap((informer) => informer.values());
  }

  #bearsNote({ metadata }: Addressed): boolean {
    return metadata?.annotations?.[addressAnnotation(this.#context.node)] !== undefined;
  }

  #add({ metadata }: T): void {
    this.#queue.add(`${metadata?.namespace}/${metadata?.name}`);
  }

  #stopIfDone(): void {
    if (!this.#settings.isExposed && this.#informers.every(({ hasSynced }) => hasSynced) && this.isEmpty)
      this.#stop.abort();
  }

  async #show(key: string): Promise<void> {
    const { client, node, signal } = this.#context;
    const { resource, isExposed, events, remoteNameOf, copies } = this.#settings;
    const [namespace = "", name = ""] = key.split("/");
    const object = this.#informers.map((informer) => informer.get({ namespace, name })).find(Boolean);
    if (!object || (isExposed && !copies().isListed)) return;
    const copy = isExposed ? copies().get({ namespace: remoteNameOf(namespace), name }) : undefined;
    const isItsCopy = copy?.metadata?.annotations?.[homeUid] === object.metadata?.uid;
    const patch = addressPatch(object, resource.kind, node, isItsCopy ? addressesOf(copy) : []);
    if (!patch) return;
    const options = { type: "merge", subresource: "status", signal } as const;
    await client.patch(resource, { namespace, name }, patch, options).catch((error: unknown) => {
      // The watch brings the newer version here.
      if (isConflict(error)) return;
      const message = `The address of its copy behind the node ${node} cannot be shown: ${messageOf(error)}`;
      if (isForbidden(error))
        events.record(objectReference(resource, object), { type: "Warning", reason: "FailedReflection", message });
      ignoreNotFound(error);
    });
  }
}
