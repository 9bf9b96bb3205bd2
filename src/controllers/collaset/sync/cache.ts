import {
  controllerOf,
  Informer,
  type InformerOptions,
  type KubeClient,
  type Node,
  nodeCondition,
  providerLabel,
  type Resource,
  resources,
  type Service,
} from "../../../exports/kube.ts";
import { type Logger, obtain } from "../../../exports/sdk.ts";
import { label } from "../api/keys.ts";
import { apiVersion } from "../api/schema.ts";
import type { Stored } from "../api/types.ts";
import { kinds, type Kind, type View } from "../plan/view.ts";
import { Written } from "./written.ts";

const controlled = { labelSelector: `${label.control}=true` };
const nameOnly = ({ metadata: { name, uid } }: Stored): Stored => ({ metadata: { name, uid } });

const watches: Partial<Record<Kind, Partial<InformerOptions<Stored>>>> = {
  pods: controlled,
  claims: controlled,
  namespaces: { transform: nameOnly },
  services: { transform: (one) => ({ ...nameOnly(one), spec: { selector: (one as Service).spec?.selector } }) },
  // Of a StatefulSet's or a DaemonSet's, it matters only that the name is taken.
  revisions: {
    transform: (one) =>
      (controllerOf(one)?.apiVersion ?? apiVersion) === apiVersion ? one : { metadata: one.metadata },
  },
};

/** One kind, by namespace. */
class Store {
  readonly informer: Informer<Stored>;
  readonly #seen = new Map<string, Map<string, Stored>>();
  readonly #written = new Map<string, Written>();

  constructor(client: KubeClient, kind: Kind, log: Logger, onChange: (object: Stored) => void) {
    this.informer = new Informer(client, kinds[kind] as Resource<Stored>, {
      ...watches[kind],
      log,
      onRelist: (beganAt) => {
        for (const written of this.#written.values()) written.dropBefore(beganAt).forEach(onChange);
      },
      onChange: (object, previous) => {
        const { namespace = "", name } = object.metadata;
        this.#seen.set(namespace, (this.#seen.get(namespace) ?? new Map<string, Stored>()).set(name, object));
        if (previous && controllerOf(previous)?.uid !== controllerOf(object)?.uid) onChange(previous);
        onChange(object);
      },
      onDelete: (object) => {
        const { namespace = "", name } = object.metadata;
        const objects = this.#seen.get(namespace);
        objects?.delete(name);
        if (objects?.size === 0) this.#seen.delete(namespace);
        onChange(object);
      },
    });
  }

  get namespaces(): string[] {
    return [...this.#seen.keys()];
  }

  has(namespace: string): boolean {
    return this.#seen.has(namespace);
  }

  written(namespace: string): Written {
    return obtain(this.#written, namespace, () => new Written());
  }

  list(namespace: string): Stored[] {
    const written = this.written(namespace);
    const objects = written.over({
      objects: this.#seen.get(namespace) ?? new Map<string, Stored>(),
      version: this.informer.version,
    });
    if (written.isEmpty) this.#written.delete(namespace);
    return objects;
  }
}

/** The watches of all kinds. The first lists come from etcd, so they hold all that an earlier leader wrote. */
export class Cache {
  readonly stores: Record<Kind, Store>;
  readonly #ownNodes: Informer<Node>;

  constructor(client: KubeClient, log: Logger, onChange: (kind: Kind, object: Stored) => void) {
    const entries = (Object.keys(kinds) as Kind[]).map((kind) => [
      kind,
      new Store(client, kind, log, (object) => onChange(kind, object)),
    ]);
    const transform = (node: Node): Node => ({
      status: { conditions: [{ type: "Ready", status: nodeCondition(node, "Ready")?.status ?? "" }] },
    });
    this.#ownNodes = new Informer(client, resources.nodes, { labelSelector: providerLabel, transform, log });
    this.stores = Object.fromEntries(entries) as Record<Kind, Store>;
  }

  /** The store of a kind that is left out stays empty. */
  informers(leftOut: readonly Kind[]): Pick<Informer<Stored>, "run" | "synced">[] {
    const watched = (Object.keys(kinds) as Kind[]).filter((kind) => !leftOut.includes(kind));
    return [this.#ownNodes, ...watched.map((kind) => this.stores[kind].informer)];
  }

  view(namespace: string): Omit<View, "replyTo"> {
    const entries = (Object.keys(kinds) as Kind[]).map((kind): [Kind, Stored[]] => {
      const store = this.stores[kind];
      if (kind === "namespaces")
        return [kind, [store.informer.get({ name: namespace })].filter((one) => one !== undefined)];
      return [kind, store.list(kinds[kind].namespaced ? namespace : "")];
    });
    const isOwnNode = (name: string): boolean =>
      nodeCondition(this.#ownNodes.get({ name }) ?? {}, "Ready")?.status === "True";
    return { ...Object.fromEntries(entries), isOwnNode } as View;
  }
}
