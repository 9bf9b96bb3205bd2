import {
  asLabelValue,
  type EventRecorder,
  Informer,
  isForbidden,
  logRetry,
  type Namespace,
  objectReference,
  resources,
  WorkQueue,
} from "../../../exports/kube.ts";
import type { ProviderContext } from "../../../exports/sdk.ts";
import { prefix } from "../keys.ts";
import type { ClusterOptions } from "../options.ts";
import type { Namespaces } from "../remote/namespaces.ts";
import type { Remote } from "../remote/remote.ts";
import { notCopied } from "./reflector.ts";

/** `all` adds the Ingresses and load balancers to the Services. */
export type Extent = "services" | "all";

export interface RequestSettings {
  namespaces: Namespaces;
  events: EventRecorder;
  mayOpen(this: void): boolean;
  /** `extentOf` has another answer for this namespace. */
  changed(this: void, namespace: string): void;
  /** `isAwaited` may have another answer. */
  sweep(this: void): void;
}

const waitMs = 500;

/** The namespaces whose Services are copied without a pod here: by `serviceNamespaces`, or by a label of their own. */
export class RequestedNamespaces {
  readonly #context: ProviderContext<ClusterOptions>;
  readonly #remote: Remote;
  readonly #settings: RequestSettings;
  readonly #label: string;
  readonly #informer: Informer<Namespace>;
  readonly #queue: WorkQueue<string>;
  readonly #granted = new Map<string, Extent>();
  #underWay = 0;
  #isWithdrawn = false;

  constructor(context: ProviderContext<ClusterOptions>, remote: Remote, settings: RequestSettings) {
    const { client, log, node, options, namespaces: served, signal } = context;
    [this.#context, this.#remote, this.#settings] = [context, remote, settings];
    this.#label = `copy.${prefix}${asLabelValue(node)}`;
    this.#queue = new WorkQueue({
      name: "cluster_namespaces",
      concurrency: 4,
      backoff: { initialMs: 250, maxMs: 30_000 },
      work: (name) => this.#reconcile(name),
      onError: (namespace, error, failures) =>
        logRetry(log, { namespace }, "cannot copy a namespace's Services", error, failures),
    });
    const changed = ({ metadata }: Namespace): void => this.#queue.add(metadata?.name ?? "");
    this.#informer = new Informer(client, resources.namespaces, {
      log,
      filter: ({ metadata: { name = "", labels = {}, deletionTimestamp } = {} }) =>
        !deletionTimestamp &&
        served?.includes(name) !== false &&
        (this.#label in labels || options.serviceNamespaces.includes(name)),
      onChange: changed,
      onDelete: changed,
      onError: (error) => isForbidden(error) && settings.sweep(),
    });
    for (const part of [this.#informer, this.#queue]) void part.run(signal);
    void this.#informer.synced.then(settings.sweep);
  }

  /** A remote namespace is being made. */
  get isBusy(): boolean {
    return this.#underWay > 0;
  }

  extentOf(namespace: string): Extent | undefined {
    return this.#granted.get(namespace);
  }

  /** Whether the copies in a remote namespace may yet be asked for, as just after a start. */
  isAwaited(there: string | undefined): boolean {
    if (this.#isWithdrawn) return false;
    if (!this.#informer.hasSynced) return !isForbidden(this.#informer.failure);
    const isPending = ({ metadata: { name = "" } = {} }: Namespace): boolean =>
      this.#settings.namespaces.find(name) === there && !this.#granted.has(name);
    return this.#informer.values().some((one) => this.#asked(one) && isPending(one));
  }

  /** Takes back all that was granted, until `mayOpen` allows it again. */
  withdraw(): void {
    this.#isWithdrawn = true;
    for (const name of this.#granted.keys()) {
      this.#grant(name, undefined);
      this.#queue.add(name);
    }
    this.#settings.sweep();
  }

  #asked({ metadata: { name = "", labels = {} } = {} }: Namespace): Extent | undefined {
    const value = labels[this.#label];
    if (value === "all" || value === "services") return value;
    return this.#context.options.serviceNamespaces.includes(name) ? "services" : undefined;
  }

  #grant(name: string, extent: Extent | undefined): void {
    if (extent) this.#granted.set(name, extent);
    else this.#granted.delete(name);
    this.#settings.changed(name);
    this.#settings.sweep();
  }

  async #reconcile(name: string): Promise<{ againInMs: number } | void> {
    const { namespaces, events, mayOpen } = this.#settings;
    const { node } = this.#context;
    const namespace = this.#informer.get({ name });
    if (!namespace) return this.#grant(name, undefined);
    // In the namespace itself, where its owner can read it.
    const reference = { ...objectReference(resources.namespaces, namespace), namespace: name };
    const warn = (message: string): void =>
      events.record(reference, { type: "Warning", reason: "NotReflected", message });
    const extent = this.#asked(namespace);
    if (!extent) warn(`The label ${this.#label} must be "services" or "all".`);
    if (!extent || this.#granted.has(name)) return this.#grant(name, extent);
    if (!mayOpen()) return { againInMs: waitMs };

    this.#underWay++;
    try {
      await this.#remote.confirm();
      await namespaces.ensure(name);
    } catch (error) {
      events.record(reference, notCopied(node, error));
      throw error;
    } finally {
      this.#underWay--;
    }
    if (!mayOpen()) return { againInMs: waitMs };
    this.#isWithdrawn = false;
    this.#grant(name, extent);
    const there = namespaces.nameOf(name);
    if (there !== name)
      warn(
        `Behind the node ${node} its Services are NAME.${there}.svc, and not NAME.${name}.svc: see remoteNamespaces.`,
      );
  }
}
