import { isDeepStrictEqual } from "node:util";
import { Changes } from "../../../async/changes.ts";
import { sleep } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import { readIfExists } from "../../../host/files.ts";
import { clusterDomain, hubAddress, routerAddress, type TunnelSpec } from "../../protocol/network.ts";
import { onThisHost } from "../on-this-host.ts";
import { DirectPaths, directRules, wayBackToHub } from "./direct-paths.ts";
import { Helper, type HelperPlace } from "./helper.ts";
import { HubSearch } from "./hub-search.ts";
import type { Link } from "./link.ts";
import type { NetworkNamespace } from "./namespace.ts";
import { deleteRoute, setRoute } from "./netlink.ts";
import { hostNameServers } from "./resolver.ts";
import { Router } from "./router.ts";
import { keepaliveSeconds, WireGuard } from "./wireguard.ts";

export interface JobRouterOptions {
  /** A private one of this host. */
  folder: string;
  /** The hub knows the router by these. */
  address: string;
  privateKey: string;
  /** Given to the router of a single pod, which then offers direct paths to it. */
  hostAddress?: string;
  /** Ends it. */
  signal: AbortSignal;
}

type Way = Omit<TunnelSpec, "privateKey" | "publicKey">;

const tunnelName = "hub0";
const linkLocal = "169.254.0.0/16";
export const retryMs = 2000;

/** Adds these routes, and removes those of the ranges that are no longer wanted. */
export function replaceRoutes(
  namespace: NetworkNamespace,
  ranges: { before: readonly string[]; after: readonly string[] },
  way: Parameters<typeof setRoute>[1],
): Promise<void> {
  return namespace.configure(async (links) => {
    await links.send(...ranges.after.map((range) => setRoute(range, way)));
    for (const range of ranges.before)
      if (!ranges.after.includes(range)) await links.send(deleteRoute(range)).catch(() => {});
  });
}

/** The router of one or several pods in a job, with an uplink, a tunnel to the hub, and a forwarder for names. */
export class JobRouter implements Link {
  readonly changes = new Changes();
  readonly #options: JobRouterOptions;
  readonly #place: HelperPlace;
  readonly #names: Helper;
  readonly #search = new HubSearch();
  #parts: { router: Router; tunnel: WireGuard } | undefined;
  #wanted: Way | undefined;
  /** What is in force. */
  #applied: Way | undefined;
  #failure: string | undefined;
  #unanswered: string | undefined;
  #rounds = 0;

  constructor(options: JobRouterOptions) {
    const { folder } = (this.#options = options);
    this.#place = { folder, launchFolder: folder, changes: this.changes };
    this.#names = new Helper("dnsmasq", this.#place);
    void this.#keep();
  }

  /** Undefined until it has been made. */
  get router(): Router | undefined {
    return this.#parts?.router;
  }

  get isUp(): boolean {
    return this.#applied !== undefined && this.#helpers.every(({ pid }) => pid);
  }

  get trouble(): Link["trouble"] {
    const message = this.#failure ?? this.#helpers.find(({ trouble }) => trouble)?.trouble;
    if (this.#unanswered && !this.#failure) return { message: this.#unanswered, isFinal: false };
    return message === undefined ? undefined : { message, isFinal: true };
  }

  /** Takes the way to the hub from a pod's spec. A router that runs keeps its programs through an upgrade. */
  follow({ hub, routes, direct, programs }: TunnelSpec): void {
    const wanted = { hub, routes, direct, programs: this.#wanted?.programs ?? programs };
    if (isDeepStrictEqual(wanted, this.#wanted)) return;
    this.#wanted = wanted;
    this.changes.notify();
  }

  get #helpers(): Helper[] {
    return this.#parts ? [this.#parts.router.uplink.helper, this.#parts.tunnel.helper, this.#names] : [];
  }

  get #way(): Way {
    return this.#wanted as Way;
  }

  async #keep(): Promise<void> {
    const { signal } = this.#options;
    const next = (): Promise<void> => this.changes.until(() => this.#wanted !== this.#applied, Infinity, signal);
    for (await next(); !signal.aborted; await (this.#failure ? sleep(retryMs, signal) : next())) {
      this.#failure = await this.#apply(this.#way).then(() => undefined, messageOf);
      this.changes.notify();
    }
    await Promise.all(this.#helpers.map((helper) => helper.stop()));
    this.router?.namespace.close();
  }

  async #create(): Promise<{ router: Router; tunnel: WireGuard }> {
    const router = await Router.create(this.#place);
    return { router, tunnel: new WireGuard(tunnelName, router.namespace, this.#place, { inJob: true }) };
  }

  async #apply(wanted: Way): Promise<void> {
    const { address, hostAddress } = this.#options;
    const before = this.#applied;
    const { router, tunnel } = (this.#parts ??= await this.#create());
    this.changes.notify();
    const index = await tunnel.createLink();
    router.uplink.run(this.#program("slirp4netns"), false);
    if (before && !isDeepStrictEqual(before.hub, wanted.hub)) await tunnel.helper.stop();
    tunnel.run(this.#program("wireguard-go"), (signal) => this.#findHub(tunnel, signal));
    this.#forwardNames(this.#program("dnsmasq"), router.namespace, wanted.routes);
    const ranges = { before: before?.routes ?? [], after: [hubAddress, ...wanted.routes] };
    await replaceRoutes(router.namespace, ranges, { index });
    await router.setRules(this.#program("nft"), {
      // The hub takes only the router's address and its pods' from this tunnel.
      snat: [`oifname "${tunnelName}" ip saddr ${linkLocal} snat to ${address}`],
      // The hub may still send here what is meant for a pod that has left.
      forward: [`iifname "${tunnelName}" oifname "${tunnelName}" reject`],
      more: directRules(tunnelName),
    });
    if (!before && hostAddress === undefined)
      await router.namespace.configure((links) => links.send(...wayBackToHub(index)));
    else if (!before) this.#offerDirectPaths(router, index);
    this.#applied = wanted;
  }

  #program(name: keyof TunnelSpec["programs"]): string {
    return onThisHost(this.#way.programs[name]);
  }

  #offerDirectPaths(router: Router, index: number): void {
    const { address, hostAddress = "", signal } = this.#options;
    const paths = new DirectPaths({
      router,
      place: this.#place,
      address,
      hostAddress,
      hubLink: { name: tunnelName, index },
      linkTable: () => readIfExists(`/proc/${this.#names.pid}/net/dev`) ?? "",
      programs: { nft: this.#program("nft"), wireguard: this.#program("wireguard-go") },
      shared: () => this.#way.direct,
    });
    void paths.run(signal);
  }

  /** The cluster's names go to the hub, and all others to this host's resolver. */
  #forwardNames(program: string, router: NetworkNamespace, routes: string[]): void {
    const plain = "--keep-in-foreground --conf-file=/dev/null --pid-file= --user= --group= --log-facility=-";
    const forwarding = "--no-hosts --no-resolv --cache-size=0 --dns-forward-max=1000 --strict-order --bind-interfaces";
    const servers = [
      `--server=/${clusterDomain}/${hubAddress}`,
      ...routes.map((range) => `--rev-server=${range},${hubAddress}`),
      ...hostNameServers().map((server) => `--server=${server}`),
    ];
    this.#names.run({
      argv: [program, ...`${plain} ${forwarding}`.split(" "), `--listen-address=${routerAddress}`, ...servers],
      prepare: (launcher) => router.admit(launcher),
      serves: async (_pid, signal) => (await router.dial({ host: routerAddress, port: 53, signal })).destroy(),
    });
  }

  /** Tries each of the hub's addresses, and throws if it answers at none. */
  async #findHub(tunnel: WireGuard, signal: AbortSignal): Promise<void> {
    const [{ privateKey }, { hub }] = [this.#options, this.#way];
    await tunnel.set([["private_key", privateKey]]);
    const round = { number: ++this.#rounds, ranges: ["0.0.0.0/0"], keepaliveSeconds, signal };
    const failure = await this.#search.call(tunnel, hub, round);
    this.#unanswered = failure && `this host ${failure}`;
    if (this.#unanswered) {
      this.changes.notify();
      throw new Error(this.#unanswered);
    }
    this.#rounds = 0;
  }
}
