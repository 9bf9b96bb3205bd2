import {
  EventRecorder,
  type NetworkPolicy,
  ObjectCache,
  type Pod,
  type PodDisruptionBudget,
  resources,
  selects,
  type Service,
} from "../../../exports/kube.ts";
import { messageOf, type PodContext, type ProviderContext, WaitingError } from "../../../exports/sdk.ts";
import { moveKey } from "../keys.ts";
import type { Addresses } from "../node/addresses.ts";
import type { ClusterOptions } from "../options.ts";
import { relayEvents } from "../pod/events.ts";
import type { OffloadedPod } from "../pod/offloaded-pod.ts";
import type { Namespaces } from "../remote/namespaces.ts";
import type { Remote } from "../remote/remote.ts";
import { budgetCopy } from "./budget-copy.ts";
import { Claims } from "./claims.ts";
import type { Copies } from "./copies.ts";
import { HomeAddresses } from "./home-addresses.ts";
import { Ingresses } from "./ingresses.ts";
import { NotCopiedWarnings } from "./not-copied-warnings.ts";
import { policyCopy } from "./policy-copy.ts";
import { Reflector } from "./reflector.ts";
import { RequestedNamespaces } from "./requested-namespaces.ts";
import { Services } from "./services.ts";
import { Sources } from "./sources.ts";

export interface CompanionServices {
  addresses: Addresses;
  namespaces: Namespaces;
  /** The peering has begun, and is not being ended. */
  isPeered(this: void): boolean;
  mayRemove(this: void): boolean;
  podAt(there: resources.ObjectRef): OffloadedPod | undefined;
}

/** What is kept for a namespace at home while it has pods here. */
interface Follower {
  open(namespace: string, there: string): void;
  close(namespace: string): void;
  networkChanged(): void;
}

interface Occupancy {
  pods: Set<string>;
  /** It has had other pods than those that move a claim, which serve nothing. */
  isServing?: boolean;
  endEvents(): void;
  idle?: NodeJS.Timeout;
}

/** A run of short pods need not copy its namespace's Services each time. */
const lingerMs = 10_000;

/** All that follows pods into the remote cluster, for as long as they run. */
export class Companions {
  readonly claims: Claims;
  readonly sources: Sources;
  readonly #context: ProviderContext<ClusterOptions>;
  readonly #remote: Remote;
  readonly #around: CompanionServices;
  readonly #services: Services | undefined;
  readonly #policies: Reflector<NetworkPolicy>;
  readonly #budgets: Reflector<PodDisruptionBudget>;
  readonly #ingresses: Ingresses;
  readonly #homeAddresses: Pick<HomeAddresses<Service>, "isEmpty">[];
  readonly #requested: RequestedNamespaces | undefined;
  readonly #followers: Follower[];
  /** The namespaces at home whose Ingresses and load balancers are copied now. */
  readonly #exposed = new Set<string>();
  /** By the namespace at home. */
  readonly #occupied = new Map<string, Occupancy>();
  readonly #namespaceOf = new Map<string, string>();

  constructor(context: ProviderContext<ClusterOptions>, remote: Remote, around: CompanionServices) {
    const { client: home, log, node, options, resync, signal } = context;
    const { addresses, namespaces } = around;
    const remoteNameOf = (namespace: string): string | undefined => namespaces.find(namespace);
    [this.#context, this.#remote, this.#around] = [context, remote, around];
    const [cache, events] = [new ObjectCache(home, log), new EventRecorder(home, { component: "farlet", log })];
    signal.addEventListener("abort", () => cache.close());
    void events.run(signal);
    const { origin } = remote;
    const toRemote = (address: string): string | undefined => addresses.toRemote(address);
    const settings = { home, cache, events, remote, node, options, mayRemove: around.mayRemove, resync, toRemote };
    const mayRemove = (ref: resources.ObjectRef): boolean =>
      around.mayRemove() && !this.#requested?.isAwaited(ref.namespace);
    this.claims = new Claims(context, remote, cache);
    this.sources = new Sources({ ...settings, isServed: (secret) => this.#ingresses.serves(secret) });
    const ofIngresses = new HomeAddresses(context, {
      resource: resources.ingresses,
      isExposed: Object.keys(options.ingressClasses).length > 0,
      mayHaveAddress: () => true,
      events,
      remoteNameOf,
      copies: () => this.#ingresses.copies,
    });
    this.#ingresses = new Ingresses(
      { ...settings, mayRemove, onChange: (ref) => ofIngresses.copyChanged(ref) },
      this.sources,
    );
    this.#homeAddresses = [ofIngresses];
    if (options.services) {
      const ofServices = new HomeAddresses(context, {
        resource: resources.services,
        isExposed: Object.keys(options.loadBalancerClasses).length > 0,
        mayHaveAddress: ({ spec }) => spec?.type === "LoadBalancer",
        events,
        remoteNameOf,
        copies: () => services.services,
      });
      const services: Services = new Services({
        ...settings,
        mayRemove,
        balancerClassesIn: (namespace) => (this.#exposed.has(namespace) ? options.loadBalancerClasses : {}),
        onChange: (ref) => ofServices.copyChanged(ref),
      });
      this.#services = services;
      this.#homeAddresses.push(ofServices);
      this.#requested = new RequestedNamespaces(context, remote, {
        namespaces,
        events,
        // Until it is known which namespaces have pods, a load balancer might be taken for a plain Service.
        mayOpen: () => around.mayRemove() && around.isPeered(),
        changed: (namespace) => this.#follow(namespace),
        sweep: () => this.sweep(),
      });
    }
    this.#policies = new Reflector(settings, resources.networkPolicies, (policy, read) =>
      policyCopy(policy, {
        origin,
        node,
        toRemote,
        aliases: addresses.aliases,
        remoteNameOf,
        namespaces: () => read(resources.namespaces),
        podsIn: async (namespace) => (addresses.arePublished ? read(resources.pods, namespace) : []),
      }),
    );
    this.#budgets = new Reflector(settings, resources.podDisruptionBudgets, async (budget, read) =>
      budgetCopy(budget, await read(resources.pods, budget.metadata?.namespace), { node, origin }),
    );
    const leftBehind = new NotCopiedWarnings({ ...settings, signal, withheld: () => addresses.problem });
    this.#followers = [this.#policies, this.#budgets, leftBehind];
  }

  get synced(): Promise<unknown> {
    return Promise.all([this.sources.configMaps.synced, this.sources.secrets.synced]);
  }

  /** The remote namespace must exist. `sent` is the remote pod, if there is one. */
  hold(pod: Pod, there: string, sent?: Pod): void {
    const { uid, namespace } = pod.metadata;
    const occupancy: Occupancy = this.#occupied.get(namespace) ?? {
      pods: new Set(),
      endEvents: relayEvents(
        this.#remote,
        there,
        (name) => this.#around.podAt({ namespace: there, name }),
        this.#context.event,
      ),
    };
    clearTimeout(occupancy.idle);
    occupancy.pods.add(uid);
    occupancy.isServing ||= pod.metadata.labels?.[moveKey] === undefined;
    this.#occupied.set(namespace, occupancy);
    this.#namespaceOf.set(uid, namespace);
    for (const follower of this.#followers) follower.open(namespace, there);
    this.#follow(namespace);
    this.sources.hold(pod, there, sent);
  }

  /** Resolves once a held pod may be made. It never starts without a NetworkPolicy that selects it. */
  async bring(pod: Pod, resolvers: PodContext): Promise<void> {
    const { namespace, labels } = pod.metadata;
    const [failures] = await Promise.all([
      this.#policies.bring(namespace),
      this.#budgets.bring(namespace),
      this.#services?.bring(namespace),
      this.sources.bring(pod, true, resolvers),
    ]);
    const { object, error } = failures.find(({ object: { spec } }) => selects(spec?.podSelector, labels)) ?? {};
    if (!object) return;
    const message = `The NetworkPolicy ${object.metadata?.name} cannot be copied: ${messageOf(error)}`;
    throw new WaitingError(message, error instanceof WaitingError ? error.reason : "RemoteRefused");
  }

  release(uid: string): void {
    const namespace = this.#namespaceOf.get(uid) ?? "";
    const occupancy = this.#occupied.get(namespace);
    this.#namespaceOf.delete(uid);
    this.sources.release(uid);
    if (occupancy?.pods.delete(uid) && occupancy.pods.size === 0)
      occupancy.idle = setTimeout(() => this.#vacate(namespace), lingerMs).unref();
  }

  sweep(): void {
    this.sources.sweep();
    for (const copies of this.#kinds()) copies.sweep();
  }

  /** For when no pod is left. Says whether all copies have gone. */
  clear(): boolean {
    this.#requested?.withdraw();
    for (const namespace of this.#occupied.keys()) this.#vacate(namespace);
    // An account of release 0.1 may not list these kinds, and has made none.
    const later: unknown[] = [this.#policies.copies, this.#budgets.copies, this.#ingresses.copies];
    return (
      !this.#requested?.isBusy &&
      this.#kinds().every((kind) => kind.isEmpty || (kind.isDenied && later.includes(kind))) &&
      this.#homeAddresses.every(({ isEmpty }) => isEmpty)
    );
  }

  networkChanged(): void {
    for (const follower of this.#followers) follower.networkChanged();
    this.#services?.networkChanged();
  }

  #kinds(): Pick<Copies<object>, "sweep" | "isEmpty" | "isDenied">[] {
    return [
      this.sources.configMaps,
      this.sources.secrets,
      this.#policies.copies,
      this.#budgets.copies,
      this.#ingresses.copies,
      ...(this.#services ? [this.#services.services, this.#services.slices] : []),
    ];
  }

  #vacate(namespace: string): void {
    const occupancy = this.#occupied.get(namespace);
    clearTimeout(occupancy?.idle);
    occupancy?.endEvents();
    this.#occupied.delete(namespace);
    for (const follower of this.#followers) follower.close(namespace);
    this.#follow(namespace);
  }

  /** Opens or closes what a namespace gets for its pods, or by asking for it. */
  #follow(namespace: string): void {
    const extent = this.#occupied.get(namespace)?.isServing ? "all" : this.#requested?.extentOf(namespace);
    const there = this.#around.namespaces.find(namespace);
    if (!there) return;
    const wasExposed = this.#exposed.has(namespace);
    if (extent === "all") {
      this.#exposed.add(namespace);
      this.#ingresses.open(namespace, there);
    } else {
      this.#exposed.delete(namespace);
      this.#ingresses.close(namespace);
    }
    if (!extent) return this.#services?.close(namespace);
    this.#services?.open(namespace, there);
    if (wasExposed !== this.#exposed.has(namespace)) this.#services?.refresh(namespace);
  }
}
