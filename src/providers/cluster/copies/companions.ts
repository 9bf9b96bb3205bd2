import type { ObjectRef } from "../../../kube/resources.ts";
import type { Pod } from "../../../kube/types.ts";
import type { PodContext, ProviderContext } from "../../../provider.ts";
import type { ClusterOptions } from "../options.ts";
import { relayEvents } from "../pod/events.ts";
import type { OffloadedPod } from "../pod/offloaded-pod.ts";
import type { Remap } from "../remap.ts";
import type { Remote } from "../remote/remote.ts";
import { Claims } from "./claims.ts";
import type { Copies } from "./copies.ts";
import { Services } from "./services.ts";
import { Sources } from "./sources.ts";

export interface Surroundings {
  toRemote: Remap;
  mayRemove(this: void): boolean;
  podAt(there: ObjectRef): OffloadedPod | undefined;
}

interface Occupancy {
  pods: Set<string>;
  endEvents(): void;
  idle?: NodeJS.Timeout;
}

/** A run of short pods need not copy its namespace's Services each time. */
const lingerMs = 10_000;

/** All that follows pods into the remote cluster, for as long as they run. */
export class Companions {
  readonly claims: Claims;
  readonly #context: ProviderContext<ClusterOptions>;
  readonly #remote: Remote;
  readonly #around: Surroundings;
  readonly #sources: Sources;
  readonly #services: Services | undefined;
  /** By the namespace at home. */
  readonly #occupied = new Map<string, Occupancy>();
  readonly #namespaceOf = new Map<string, string>();

  constructor(context: ProviderContext<ClusterOptions>, remote: Remote, around: Surroundings) {
    const { client: home, node, options } = context;
    [this.#context, this.#remote, this.#around] = [context, remote, around];
    this.claims = new Claims(context, remote);
    this.#sources = new Sources(home, remote, around.mayRemove);
    this.#services = options.services ? new Services({ ...around, home, remote, node }) : undefined;
  }

  get synced(): Promise<unknown> {
    return Promise.all([this.#sources.configMaps.synced, this.#sources.secrets.synced]);
  }

  /** The remote namespace must exist. */
  hold(pod: Pod, there: string): void {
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
    this.#occupied.set(namespace, occupancy);
    this.#namespaceOf.set(uid, namespace);
    this.#services?.open(namespace, there);
    this.#sources.hold(pod, there);
  }

  async bring(pod: Pod, resolvers: PodContext): Promise<void> {
    await Promise.all([this.#sources.bring(pod, resolvers), this.#services?.bring(pod.metadata.namespace)]);
  }

  release(uid: string): void {
    const namespace = this.#namespaceOf.get(uid) ?? "";
    const occupancy = this.#occupied.get(namespace);
    this.#namespaceOf.delete(uid);
    this.#sources.release(uid);
    if (occupancy?.pods.delete(uid) && occupancy.pods.size === 0)
      occupancy.idle = setTimeout(() => this.#vacate(namespace), lingerMs).unref();
  }

  sweep(): void {
    for (const copies of this.#kinds()) copies.sweep();
  }

  /** For when no pod is left. Says whether all copies have gone. */
  clear(): boolean {
    for (const namespace of this.#occupied.keys()) this.#vacate(namespace);
    return this.#kinds().every(({ isEmpty }) => isEmpty);
  }

  networkChanged(): void {
    this.#services?.networkChanged();
  }

  #kinds(): Pick<Copies<object>, "sweep" | "isEmpty">[] {
    return [
      this.#sources.configMaps,
      this.#sources.secrets,
      ...(this.#services ? [this.#services.services, this.#services.slices] : []),
    ];
  }

  #vacate(namespace: string): void {
    const occupancy = this.#occupied.get(namespace);
    clearTimeout(occupancy?.idle);
    occupancy?.endEvents();
    this.#occupied.delete(namespace);
    this.#services?.close(namespace);
  }
}
