import {
  type Ingress,
  type KubeObject,
  objectReference,
  resources,
  type Service,
  type Subscriber,
  WorkQueue,
} from "../../../exports/kube.ts";
import type { Cause } from "../../../exports/sdk.ts";
import { optsOut } from "../keys.ts";
import type { ClusterOptions } from "../options.ts";
import { balancerClassOf, ingressClassOf } from "./exposure.ts";
import type { ReflectorSettings } from "./reflector.ts";

export interface WarningSettings extends Pick<ReflectorSettings, "cache" | "events" | "node"> {
  options: ClusterOptions;
  signal: AbortSignal;
  /** Why our pods have no addresses at home, unless the operator wants it so. */
  withheld(this: void): Cause | undefined;
}

function serviceParts({ spec = {} }: Service, isBalanced: boolean): string[] {
  const { type, externalIPs, internalTrafficPolicy, trafficDistribution } = spec;
  return [
    type === "NodePort" && "the type NodePort",
    type === "LoadBalancer" &&
      !isBalanced &&
      "the type LoadBalancer (its class is not among the node's loadBalancerClasses)",
    externalIPs?.length && "externalIPs",
    internalTrafficPolicy === "Local" && "internalTrafficPolicy",
    trafficDistribution && "trafficDistribution",
  ].flatMap((part) => part || []);
}

const stays = (message: string): Cause => ({ reason: "NotReflected", message });

/** A namespace at home that has pods here. */
interface Reader extends Subscriber {
  namespace: string;
  /** By kind: the warnings that hold, and have been given. */
  told: Map<string, Set<string>>;
  /** How many objects the last pass went through. */
  size: number;
}

/** A pass goes through the whole namespace. With this pause before it, a burst costs no more where there are many objects. */
const pauseMsPerObject = 1;

/** Tells each object of a namespace with pods here, once, what of it does not hold for them. */
export class NotCopiedWarnings {
  readonly #settings: WarningSettings;
  readonly #open = new Map<string, Reader>();
  readonly #queue: WorkQueue<Reader>;

  constructor(settings: WarningSettings) {
    this.#settings = settings;
    this.#queue = new WorkQueue({
      name: "cluster_warnings",
      concurrency: Infinity,
      backoff: { initialMs: 250, maxMs: 10_000 },
      work: (reader) => this.#pass(reader),
    });
    void this.#queue.run(settings.signal);
  }

  open(namespace: string): void {
    if (this.#open.has(namespace)) return;
    const reader: Reader = {
      namespace,
      told: new Map(),
      size: 0,
      sourceChanged: () => this.#queue.addAfter(reader, pauseMsPerObject * reader.size),
    };
    this.#open.set(namespace, reader);
    reader.sourceChanged();
  }

  close(namespace: string): void {
    const reader = this.#open.get(namespace);
    if (reader) this.#settings.cache.release(reader);
    this.#open.delete(namespace);
  }

  networkChanged(): void {
    for (const reader of this.#open.values()) reader.sourceChanged();
  }

  async #pass(reader: Reader): Promise<void> {
    if (this.#open.get(reader.namespace) !== reader) return;
    const [ingresses, services] = await Promise.all([
      this.#tell(reader, resources.ingresses, (ingress) => this.#ofIngress(ingress)),
      this.#settings.options.services ? this.#tell(reader, resources.services, (one) => this.#ofService(one)) : 0,
    ]);
    reader.size = ingresses + services;
  }

  /** Resolves with the number of objects of that kind. */
  async #tell<T extends KubeObject>(
    reader: Reader,
    kind: resources.Resource<T>,
    causesOf: (object: T) => Cause[],
  ): Promise<number> {
    const { cache, events } = this.#settings;
    // The watch logs its own failure, and calls again once it has a list.
    const objects = await cache.read(reader, kind, { namespace: reader.namespace }).catch(() => []);
    const [before, now] = [reader.told.get(kind.kind), new Set<string>()];
    for (const object of objects.filter(({ metadata }) => !optsOut(metadata))) {
      for (const cause of causesOf(object)) {
        const key = `${object.metadata?.uid} ${cause.message}`;
        now.add(key);
        if (!before?.has(key)) events.record(objectReference(kind, object), { type: "Warning", ...cause });
      }
    }
    reader.told.set(kind.kind, now);
    return objects.length;
  }

  #ofService(service: Service): Cause[] {
    const { node, options, withheld } = this.#settings;
    const parts = serviceParts(service, balancerClassOf(service, options.loadBalancerClasses) !== undefined);
    const why = service.spec?.selector && withheld();
    const isolated = `Here it has no endpoints for pods on the node ${node}, and there none for pods elsewhere.`;
    return [
      ...(parts.length > 0 ? [stays(`Its copy behind the node ${node} lacks ${parts.join(" and ")}.`)] : []),
      ...(why ? [{ ...why, message: `${isolated} ${why.message}` }] : []),
    ];
  }

  #ofIngress(ingress: Ingress): Cause[] {
    const { node, options } = this.#settings;
    if (ingressClassOf(ingress, options.ingressClasses) !== undefined) return [];
    return [
      stays(
        `It is not copied to the cluster behind the node ${node}: its class is not among the node's ingressClasses.`,
      ),
    ];
  }
}
