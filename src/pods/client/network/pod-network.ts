import { isDeepStrictEqual } from "node:util";
import { Changes, inSeconds } from "../../../async/changes.ts";
import { sleep } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import type { Pod } from "../../../kube/api/types.ts";
import { endpointOf } from "../../../kube/client/connection/proxy.ts";
import {
  WaitingError,
  type Feature,
  type NodeDescription,
  type PodContext,
  type PodFacts,
  type ProviderContext,
  type StopOptions,
} from "../../../sdk/provider.ts";
import { inProcessSite, type Site } from "../../../site/site.ts";
import type { SharedRouter } from "../../protocol/allocation.ts";
import type { Endpoint } from "../../protocol/hub.ts";
import { networkNotReady, type PodNetworkSpec, type TunnelSpec } from "../../protocol/network.ts";
import type { SupervisorSpec } from "../../protocol/pod-folder.ts";
import { newKeys } from "../../supervisor/network/wireguard.ts";
import { bundleInstaller } from "../bundle.ts";
import { SliceWatch } from "../slice-watch.ts";
import { Addresses, type Lease } from "./addresses.ts";
import { withAdvice } from "./conditions.ts";
import { Draining } from "./draining.ts";
import { GatewayPeers } from "./gateway-peers.ts";
import { GatewayRelay } from "./gateway-relay.ts";
import { accessOf, prepare, type Groundwork } from "./groundwork.ts";
import { hostPortsOf } from "./host-ports.ts";
import { carryHubCalls } from "./hub-calls.ts";
import { HubClient, type HubSettings } from "./hub-client.ts";
import { hubWhereabouts, type Whereabouts } from "./hub-whereabouts.ts";
import { NetworkNodes } from "./network-nodes.ts";
import type { NetworkOptions } from "./options.ts";
import { isIPv4Range } from "./ranges.ts";
import { networkFolder, readNetwork, writeNetwork, type StoredNetwork } from "./stored.ts";

export const podNetworkFeatures: readonly Feature[] = ["hostPorts", "networkSysctls"];

type Keys = Pick<TunnelSpec, "privateKey" | "publicKey">;

interface PodFolders {
  /** A pod's own. */
  of(uid: string): string | undefined;
  /** Where jobs offer each other direct paths. */
  direct?: string;
}

/** Where a hub runs, and the entry's own folder there. */
export interface HubPlace {
  site: Site;
  folder: string;
  /** Throws while that folder is away. */
  require(this: void): void | Promise<void>;
}

/** How long a new pod's `ensure` waits for a hub that is starting, before it says so. */
const patienceSeconds = 60;
const retryMs = 2000;
/** A token from a file or a plugin changes without a word. */
const reviewMs = 30_000;

/**
 * The pod network of one entry, on farlet's side: it gives out addresses, keeps the hub told, and says on the nodes
 * how things stand. Under `network: host` it serves only pods that began with an address of their own.
 */
export class PodNetwork {
  /** The names of pods on the host's network come from it too. */
  readonly slices: SliceWatch;
  readonly #draining: Draining;
  readonly #context: ProviderContext<NetworkOptions>;
  /** Its pods run on other hosts than the hub. */
  readonly #elsewhere: boolean;
  readonly #changes = new Changes();
  readonly #addresses = new Addresses<Lease & Partial<Keys>>();
  readonly #pods = new Set<string>();
  /** By pod, the public key of the router that it shares. */
  readonly #behind = new Map<string, string>();
  readonly #nodes: NetworkNodes;
  /** Every range that a pod has had an address of, since farlet started. */
  readonly #ranges = new Set<string>();
  /** The ranges that pods' specs name, and that are not yet among those. */
  readonly #claimed = new Set<string>();
  readonly #gateways: GatewayPeers;
  #place: HubPlace;
  #hub: HubClient | undefined;
  #relay: GatewayRelay | undefined;
  #stored: StoredNetwork | undefined;
  #ground: (Groundwork & Pick<HubSettings, "access">) | undefined;
  #folders: PodFolders = { of: () => undefined };
  #failure: string | undefined;
  /** What pods were last told. */
  #told: unknown;

  constructor(context: ProviderContext<NetworkOptions>, { elsewhere = false } = {}) {
    this.#context = context;
    this.#elsewhere = elsewhere;
    this.#place = { site: inProcessSite(context), folder: context.stateDir, require: context.requireStateDir };
    this.#nodes = new NetworkNodes(context);
    this.#gateways = new GatewayPeers(context);
    this.slices = new SliceWatch(context);
    this.#draining = new Draining(this.slices);
  }

  /** Call it during the provider's `start`, with the specs of all its pods. The hub runs on this host unless `far` says where. */
  start(specs: readonly (SupervisorSpec | undefined)[], folders: PodFolders, far?: HubPlace): void {
    this.#folders = folders;
    const { options, signal, client, hostIP } = this.#context;
    const { site, folder, require } = (this.#place = far ?? this.#place);
    for (const spec of specs) if (spec?.network) this.#adopt(spec.workload.uid, spec.network);
    if (options.network === "host" && this.#pods.size === 0) return;
    this.#hub = new HubClient({
      site,
      owner: networkFolder(folder),
      requireOwner: require,
      bundle: bundleInstaller(site, folder, "hub"),
      whereabouts: async () => hubWhereabouts(options.hub.address, await site.hostNetwork(), far ? [] : [hostIP]),
      reached:
        far &&
        ((own, lost) =>
          carryHubCalls({
            site,
            folder: own,
            client,
            node: () => this.#nodes.first ?? "",
            apiServer: this.#apiServer,
            signal: lost,
          })),
      settings: () => this.#settings(),
      changes: this.#changes,
      signal,
    });
    void this.#keepGround();
    void this.#changes.until(() => this.#tell(), Infinity, signal);
  }

  /** In place of the context's: it adds the network's conditions, now and whenever they change. */
  readonly setNode = (node: NodeDescription): void => {
    const isFirst = this.#nodes.first === undefined;
    this.#nodes.set(node);
    if (isFirst) this.#hub?.update();
  };

  readonly removeNode = (name: string): void => {
    this.#nodes.remove(name);
    this.#hub?.update();
  };

  /** A runtime's features, with what this network adds and takes. */
  features(ofRuntime: readonly Feature[]): Feature[] {
    const { network, hostNetwork } = this.#context.options;
    if (network === "host") return [...ofRuntime];
    return [...ofRuntime.filter((feature) => hostNetwork || feature !== "hostNetwork"), ...podNetworkFeatures];
  }

  /** Undefined for a pod on its host's network. A pod keeps the network that it began with. */
  async plan(
    pod: Pod,
    resolvers: PodContext,
    previous: SupervisorSpec | undefined,
  ): Promise<PodNetworkSpec | undefined> {
    const { uid } = pod.metadata;
    if (previous ? !previous.network : pod.spec.hostNetwork || this.#context.options.network === "host")
      return undefined;
    this.#draining.follow(pod);
    if (previous?.network) {
      if (!this.#pods.has(uid)) {
        // Its spec could not be read when farlet started.
        this.#adopt(uid, previous.network);
        this.#hub?.update();
      }
      return this.#current(previous.network);
    }
    const hostPorts = hostPortsOf(pod);
    const hub = this.#hub as HubClient;
    await this.#require(() => hub.status?.ready, resolvers.signal);
    const { privateKey, publicKey, ...lease } = this.#addresses.of(uid) ?? this.#lease(uid, resolvers);
    // The hub must know of the pod before anything of it starts, since farlet may then be gone.
    const revision = hub.update();
    await this.#require(() => hub.has(revision), resolvers.signal);
    const tunnel = privateKey && publicKey ? this.#tunnel({ privateKey, publicKey }) : undefined;
    return { ...lease, hostPorts, ...(tunnel ? { tunnel } : { hub: hub.folder }) };
  }

  /** Gives a router that pods share an address and keys, as if it were a pod. `release` frees them. */
  openRouter(id: string, range: string): SharedRouter {
    const router = { version: 1 as const, ...this.#nextLease([range]), ...newKeys() };
    this.adoptRouter(id, router);
    return router;
  }

  /** Call it right after `start`, as `putBehind` for the router's pods. */
  adoptRouter(id: string, router: SharedRouter): void {
    this.#adopt(id, { ...router, tunnel: router });
  }

  /** Leads a pod's address to a shared router, or with undefined to its own again. Gives a wait for the hub to know. */
  putBehind(uid: string, router: SharedRouter | undefined): (signal: AbortSignal) => Promise<void> {
    if (router) this.#behind.set(uid, router.publicKey);
    else this.#behind.delete(uid);
    const revision = this.#hub?.update() ?? 0;
    return (signal) => this.#require(() => this.#hub?.has(revision), signal);
  }

  /** Takes each report of a job's pod. */
  observe(uid: string, facts: PodFacts): void {
    if (this.#pods.has(uid)) this.#nodes.observe(uid, facts);
  }

  /** Call it before a pod is stopped. */
  async drain(uid: string, { pod, signal }: StopOptions): Promise<void> {
    if (pod && this.#addresses.of(uid)) await this.#draining.leave(pod, signal);
  }

  /** Nothing of the pod runs or will run again. */
  release(uid: string): void {
    this.#pods.delete(uid);
    this.#behind.delete(uid);
    this.#draining.release(uid);
    this.#nodes.observe(uid, { containers: {} });
    if (this.#addresses.release(uid)) this.#hub?.update();
  }

  /** Undefined leaves pods the endpoints of the API's Service. */
  get #apiServer(): Endpoint | undefined {
    const { apiServer = this.#context.apiServer } = this.#context.options;
    return apiServer === "service" ? undefined : endpointOf(new URL(apiServer));
  }

  get #trouble(): string | undefined {
    return this.#failure ?? this.#hub?.trouble ?? this.#hub?.status?.trouble;
  }

  #adopt(uid: string, { address, range, serial, tunnel }: Lease & { tunnel?: Keys }): void {
    this.#addresses.adopt(uid, {
      address,
      range,
      serial,
      privateKey: tunnel?.privateKey,
      publicKey: tunnel?.publicKey,
    });
    this.#pods.add(uid);
    this.#claimed.add(range);
    this.#grantRanges();
  }

  /** A site's account can write its pods' specs, and gateways would give it the traffic of any range that it names. */
  #grantRanges(): void {
    for (const range of this.#claimed) {
      if (
        this.#place.site.isFar &&
        range !== this.#stored?.range &&
        !(isIPv4Range(range) && this.#ground?.isFree(range))
      )
        continue;
      this.#claimed.delete(range);
      this.#ranges.add(range);
    }
  }

  #lease(uid: string, resolvers: PodContext): Lease & Partial<Keys> {
    const { range } = this.#ground as Groundwork;
    const ofNode = this.#context.options.podCIDR ? [] : resolvers.resolvePodCIDRs().filter(isIPv4Range);
    const lease = this.#nextLease([...ofNode, range]);
    const tunnel = this.#elsewhere ? newKeys() : undefined;
    this.#ranges.add(lease.range);
    this.#adopt(uid, { ...lease, tunnel });
    return { ...lease, ...tunnel };
  }

  #nextLease(ranges: string[]): Lease {
    const lease = this.#addresses.next(ranges);
    if (lease) return lease;
    throw new WaitingError(
      `Every address of ${ranges.at(-1)} is taken: set podCIDR to a wider range.`,
      networkNotReady,
    );
  }

  async #require(holds: () => unknown, signal: AbortSignal): Promise<void> {
    await this.#changes.until(() => this.#trouble ?? holds(), inSeconds(patienceSeconds), signal);
    signal.throwIfAborted();
    if (this.#trouble) throw new WaitingError(withAdvice(this.#trouble), networkNotReady);
    if (!holds()) throw new WaitingError("The pod network's hub is starting.", networkNotReady);
  }

  /** A running pod follows the hub, and keeps what it has while that is not known. */
  #current(network: PodNetworkSpec): PodNetworkSpec {
    if (!this.#hub?.status?.ready) return network;
    const { tunnel } = network;
    return tunnel ? { ...network, tunnel: this.#tunnel(tunnel) } : { ...network, hub: this.#hub.folder };
  }

  #tunnel({ privateKey, publicKey }: Keys): TunnelSpec {
    const { programs, serviceRanges } = this.#ground as Groundwork;
    const { slirp4netns, nft, dnsmasq, "wireguard-go": wireguard } = programs;
    const hub = {
      publicKey: this.#stored?.publicKey ?? "",
      port: this.#hub?.status?.port ?? 0,
      ...(this.#hub?.status?.whereabouts as Whereabouts),
    };
    const routes = [...this.#ranges, ...serviceRanges, ...this.#gateways.routes].sort();
    return {
      privateKey,
      publicKey,
      hub,
      routes,
      direct: { folder: this.#folders.direct ?? "", ranges: [...this.#ranges] },
      programs: { slirp4netns, nft, dnsmasq, "wireguard-go": wireguard },
    };
  }

  #settings(): HubSettings | undefined {
    const node = this.#nodes.first;
    if (!this.#ground || !this.#stored || node === undefined || this.#gateways.isLoading) return undefined;
    const { peers: gateways, routes } = this.#gateways;
    const { programs, access, apiService } = this.#ground;
    const [{ hub }, server] = [this.#context.options, this.#apiServer];
    const { leases } = this.#addresses;
    const peers: Record<string, string[]> = {};
    for (const [uid, { address, publicKey }] of this.#addresses.entries()) {
      const key = this.#behind.get(uid) ?? publicKey;
      if (key) (peers[key] ??= []).push(`${address}/32`);
    }
    const { privateKey, port = 0 } = this.#stored;
    return {
      node,
      programs,
      access,
      api: server && { service: apiService, server },
      ranges: [...this.#ranges, ...routes],
      pods: leases.map(({ address }) => address),
      podFolders: { paths: [...this.#pods].flatMap((uid) => this.#folders.of(uid) ?? []), areJobs: this.#elsewhere },
      tunnel:
        this.#elsewhere || routes.length > 0
          ? {
              program: programs["wireguard-go"],
              privateKey,
              port: hub.port ?? port,
              isFixed: hub.port !== undefined,
              peers: { ...gateways, ...peers },
              gateways: Object.keys(gateways),
            }
          : undefined,
    };
  }

  async #keepGround(): Promise<void> {
    const { signal, client, stateDir, requireStateDir } = this.#context;
    const { site } = this.#place;
    while (!signal.aborted) {
      try {
        if (!this.#stored) {
          requireStateDir();
          this.#stored = readNetwork(stateDir);
          this.#gateways.contact = this.#stored.contact;
          this.#grantRanges();
        }
        const stored = this.#stored;
        const last = stored.range ?? this.#addresses.leases.at(-1)?.range;
        const ground = this.#ground ?? {
          programs: await site.networkPrograms(),
          ...(await prepare(this.#context, site, last, this.#elsewhere)),
        };
        const next = { ...ground, access: site.isFar ? undefined : await accessOf(client) };
        if (!isDeepStrictEqual(next, this.#ground)) {
          this.#ground = next;
          this.#gateways.watch(() => this.#changes.notify());
          this.#ranges.add(next.range);
          this.#grantRanges();
          this.#hub?.update();
        }
        this.#failure = undefined;
      } catch (error) {
        // The hub goes on with the credentials that it has.
        if (!this.#ground) this.#failure = messageOf(error);
      }
      this.#changes.notify();
      await sleep(this.#ground ? reviewMs : retryMs, signal);
    }
  }

  /** Gateways reach a hub beyond SSH by way of this host. */
  #hubForGateways(): HubClient["status"] {
    const [status, { site }] = [this.#hub?.status, this.#place];
    if (!site.isFar || !status || !this.#gateways.areKnown) return status;
    this.#relay ??= new GatewayRelay(site, this.#gateways.contact?.port, this.#context, () => this.#changes.notify());
    return { ...status, ...this.#relay.leadTo(status.port) };
  }

  /** Passes on whatever has changed to the nodes, the pods and the state folder. */
  #tell(): void {
    const { log, options, resync, stateDir } = this.#context;
    if (this.#stored && this.#ground) {
      const own = { ...this.#ground, publicKey: this.#stored.publicKey, ranges: [...this.#ranges] };
      if (this.#gateways.review(own, this.#hubForGateways())) this.#hub?.update();
    }
    const { contact, routes, onNodes } = this.#gateways;
    const { ready, port, whereabouts } = this.#hub?.status ?? {};
    if (options.network !== "host")
      this.#nodes.show({ trouble: this.#trouble, ranges: [...this.#ranges], ofGateways: onNodes });
    const pods = ready
      ? [this.#hub?.folder, port, whereabouts, contact, this.#elsewhere && [...this.#ranges, ...routes]]
      : this.#told;
    if (isDeepStrictEqual(pods, this.#told)) return;
    this.#told = pods;
    for (const uid of this.#pods) resync(uid);
    this.#stored = {
      ...(this.#stored as StoredNetwork),
      range: this.#ground?.range,
      port: port ?? this.#stored?.port,
      contact,
    };
    try {
      writeNetwork(stateDir, this.#stored);
    } catch (error) {
      log.warn({ error: messageOf(error) }, "cannot store the pod network's settings; the next start chooses new ones");
    }
  }
}
