import {
  Informer,
  type InformerOptions,
  isOlderVersion,
  type KubeObject,
  type ObjectRef,
  type Pod,
  type Resource,
  resources,
} from "../../../exports/kube.ts";
import { originLabel } from "../keys.ts";
import type { Remote } from "./remote.ts";

/** With their `managedFields`, which `Remote.owns` may need. */
export const wholePods: Resource<Pod> = { ...resources.pods, trim: undefined };

/** A live copy of our objects of one kind in the remote cluster. */
export class Owned<T extends KubeObject> {
  readonly synced: Promise<unknown>;
  readonly #informers: Map<string | undefined, Informer<T>>;

  constructor(
    remote: Remote,
    resource: Resource<T>,
    handlers: Pick<InformerOptions<T>, "onChange" | "onDelete" | "onRelist" | "onError">,
  ) {
    const { client, log, origin, signal } = remote;
    const scopes = (resource.namespaced ? remote.scope : undefined) ?? [undefined];
    const filter = (object: KubeObject): boolean => remote.owns(object);
    const options = { ...handlers, labelSelector: `${originLabel}=${origin}`, filter, log };
    this.#informers = new Map(
      scopes.map((namespace) => [namespace, new Informer(client, resource, { ...options, namespace })]),
    );
    for (const informer of this.#informers.values()) void informer.run(signal);
    this.synced = Promise.all(Array.from(this.#informers.values(), ({ synced }) => synced));
  }

  get hasSynced(): boolean {
    return [...this.#informers.values()].every(({ hasSynced }) => hasSynced);
  }

  get(ref: ObjectRef): T | undefined {
    return (this.#informers.get(undefined) ?? this.#informers.get(ref.namespace))?.get(ref);
  }

  values(): T[] {
    return [...this.#informers.values()].flatMap((informer) => informer.values());
  }
}

/** A write's answer and the watch race each other. */
export function newer<T extends KubeObject>(a: T | undefined, b: T | undefined): T | undefined {
  return !a || (b && isOlderVersion(a.metadata?.resourceVersion, b.metadata?.resourceVersion)) ? b : a;
}
