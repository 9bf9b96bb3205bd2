import {
  type EndpointSlice,
  type EventRecorder,
  Informer,
  type KubeClient,
  objectReference,
  resources,
  type Service,
  WorkQueue,
} from "../../../exports/kube.ts";
import { childController, obtain, withDeadline } from "../../../exports/sdk.ts";
import { optsOut } from "../keys.ts";
import type { Remap } from "../remap.ts";
import type { Remote } from "../remote/remote.ts";
import { Copies } from "./copies.ts";
import { balancerClassOf, isOfAnotherClass } from "./exposure.ts";
import { notCopied } from "./reflector.ts";
import { serviceCopy, serviceNameLabel, serviceUpdate, sliceCopy, withAnyAddress } from "./service-copy.ts";

/** A namespace at home whose Services are copied. */
interface Reflection {
  there: string;
  services: Informer<Service>;
  slices: Informer<EndpointSlice>;
  /** By Service, and then by their own names. */
  slicesOf: Map<string, Map<string | undefined, EndpointSlice>>;
  /** By Service: the names of its copied slices. */
  copied: Map<string, string[]>;
  /** The Services that have changed since they were last copied. */
  changed: Set<string>;
  /** Resolves once what had changed before has been copied, or has failed. */
  turn: Promise<void>;
  isListed: boolean;
  stop: AbortController;
}

export interface ServiceSettings {
  home: KubeClient;
  events: EventRecorder;
  remote: Remote;
  node: string;
  toRemote: Remap;
  /** The `loadBalancerClasses` that hold for a namespace at home now. */
  balancerClassesIn(this: void, namespace: string): Readonly<Record<string, string>>;
  mayRemove(ref: resources.ObjectRef): boolean;
  onChange(this: void, ref?: resources.ObjectRef): void;
}

const listDeadlineMs = 10_000;
const retryMs = 10_000;

/** The Services and EndpointSlices of the namespaces that have pods here, or have asked for it. */
export class Services {
  readonly services: Copies<Service>;
  readonly slices: Copies<EndpointSlice>;
  readonly #settings: ServiceSettings;
  readonly #reflections = new Map<string, Reflection>();
  readonly #queue: WorkQueue<Reflection>;

  constructor(settings: ServiceSettings) {
    const { remote } = settings;
    const mayRemove = (ref: resources.ObjectRef): boolean =>
      settings.mayRemove(ref) &&
      ![...this.#reflections.values()].some(({ there, isListed }) => there === ref.namespace && !isListed);
    this.#settings = settings;
    this.services = new Copies<Service>(remote, resources.services, {
      mayRemove,
      onTaken: ({ namespace, name }) =>
        this.#reflections.forEach((one) => one.there === namespace && this.#changed(one, name)),
      fallback: withAnyAddress,
      forUpdate: serviceUpdate,
      mustReplace: isOfAnotherClass,
      onChange: settings.onChange,
    });
    this.slices = new Copies(remote, resources.endpointSlices, { mayRemove });
    this.#queue = new WorkQueue({
      name: "cluster_services",
      concurrency: 8,
      backoff: { initialMs: 250, maxMs: retryMs },
      work: (one) => this.#catchUp(one),
    });
    void this.#queue.run(remote.signal);
  }

  open(namespace: string, there: string): void {
    if (this.#reflections.has(namespace)) return;
    const { home, remote } = this.#settings;
    const changed = ({ metadata }: Service): void => this.#changed(reflection, metadata?.name);
    const watch = { namespace, log: remote.log };
    const reflection: Reflection = {
      there,
      services: new Informer(home, resources.services, { ...watch, onChange: changed, onDelete: changed }),
      slices: new Informer(home, resources.endpointSlices, {
        ...watch,
        onChange: (slice, previous) => {
          if (previous) this.#index(reflection, previous, false);
          this.#index(reflection, slice, true);
        },
        onDelete: (slice) => this.#index(reflection, slice, false),
      }),
      slicesOf: new Map(),
      copied: new Map(),
      changed: new Set(),
      turn: Promise.resolve(),
      isListed: false,
      stop: childController(remote.signal),
    };
    this.#reflections.set(namespace, reflection);
    for (const informer of [reflection.services, reflection.slices]) void informer.run(reflection.stop.signal);
  }

  /** Resolves once a pod that is made now would find the Services' variables. One that cannot be copied is left out. */
  async bring(namespace: string): Promise<void> {
    const reflection = this.#reflections.get(namespace);
    if (reflection) await this.#catchUp(reflection);
  }

  close(namespace: string): void {
    const reflection = this.#reflections.get(namespace);
    reflection?.stop.abort();
    for (const name of reflection?.copied.keys() ?? []) this.#drop(reflection as Reflection, name);
    this.#reflections.delete(namespace);
  }

  networkChanged(): void {
    for (const namespace of this.#reflections.keys()) this.refresh(namespace);
  }

  /** Something else than the Services themselves has changed what their copies should be. */
  refresh(namespace: string): void {
    const reflection = this.#reflections.get(namespace);
    if (reflection) for (const name of reflection.copied.keys()) this.#changed(reflection, name);
  }

  #index(reflection: Reflection, slice: EndpointSlice, exists: boolean): void {
    const service = slice.metadata?.labels?.[serviceNameLabel];
    if (!service) return;
    const slices = obtain(reflection.slicesOf, service, () => new Map<string | undefined, EndpointSlice>());
    if (exists) slices.set(slice.metadata?.name, slice);
    else slices.delete(slice.metadata?.name);
    if (slices.size === 0) reflection.slicesOf.delete(service);
    this.#changed(reflection, service);
  }

  #changed(reflection: Reflection, name: string | undefined): void {
    if (name) reflection.changed.add(name);
    this.#queue.add(reflection);
  }

  #catchUp(reflection: Reflection): Promise<void> {
    const { services, slices, changed, stop } = reflection;
    const done = reflection.turn.then(async () => {
      if (stop.signal.aborted) return;
      if (!reflection.isListed) {
        const lists = [services, slices, this.services, this.slices].map(({ synced }) => synced);
        await withDeadline(listDeadlineMs, stop.signal, () => Promise.all(lists)).catch(() => {
          throw new Error(
            "Services and EndpointSlices cannot be listed, at home or in the remote cluster; farlet's log says why",
          );
        });
      }
      const names = [...changed];
      changed.clear();
      await Promise.all(names.map((name) => this.#copy(reflection, name)));
      if (reflection.isListed) return;
      reflection.isListed = true;
      for (const copies of [this.services, this.slices]) copies.sweep();
    });
    reflection.turn = done.catch(() => {});
    return done;
  }

  async #copy(reflection: Reflection, name: string): Promise<void> {
    const { events, node, remote, toRemote, balancerClassesIn } = this.#settings;
    const { there: namespace, copied, stop } = reflection;
    const service = reflection.services.get({ name });
    const isApi = name === "kubernetes" && service?.metadata?.namespace === "default";
    if (!service || isApi || optsOut(service.metadata) || stop.signal.aborted) return this.#drop(reflection, name);
    const slices = new Map<string, EndpointSlice>(
      [...(reflection.slicesOf.get(name)?.values() ?? [])].flatMap((slice) => {
        const copy = sliceCopy(slice, node, toRemote);
        return copy
          ? [[`${slice.metadata?.name?.slice(0, 200)}-${slice.metadata?.uid?.slice(0, 8)}`, copy] as const]
          : [];
      }),
    );
    for (const old of copied.get(name) ?? []) if (!slices.has(old)) this.slices.drop({ namespace, name: old });
    copied.set(name, [...slices.keys()]);
    for (const slice of slices.keys()) this.slices.hold({ namespace, name: slice });
    try {
      const remoteClass = balancerClassOf(service, balancerClassesIn(service.metadata?.namespace ?? ""));
      // First, since a slice would add its endpoints to a stranger's Service of that name.
      await this.services.put({ namespace, name }, serviceCopy(service, remote.origin, remoteClass));
      if (!stop.signal.aborted)
        await Promise.all(Array.from(slices, ([slice, copy]) => this.slices.put({ namespace, name: slice }, copy)));
    } catch (error) {
      if ((error as Error).name === "WaitingError") this.#drop(reflection, name);
      events.record(objectReference(resources.services, service), notCopied(node, error));
      setTimeout(() => this.#changed(reflection, name), retryMs).unref();
    }
  }

  #drop({ there: namespace, copied }: Reflection, name: string): void {
    for (const slice of copied.get(name) ?? []) this.slices.drop({ namespace, name: slice });
    if (copied.delete(name)) this.services.drop({ namespace, name });
  }
}
