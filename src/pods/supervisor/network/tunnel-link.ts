import { isDeepStrictEqual } from "node:util";
import { Changes } from "../../../async/changes.ts";
import { sleep } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import { readIfExists, readVersioned } from "../../../host/files.ts";
import type { Announcement } from "../../protocol/job.ts";
import {
  clusterDomain,
  hubAddress,
  routerAddress,
  type PodNetworkSpec,
  type TunnelSpec,
} from "../../protocol/network.ts";
import { onThisHost } from "../on-this-host.ts";
import type { PodState } from "../pod-state.ts";
import { DirectPaths, directRules } from "./direct-paths.ts";
import { Helper, type HelperPlace } from "./helper.ts";
import { HubSearch } from "./hub-search.ts";
import type { Link } from "./link.ts";
import type { NetworkNamespace } from "./namespace.ts";
import { deleteRoute, setRoute } from "./netlink.ts";
import { hostNameServers } from "./resolver.ts";
import { Router } from "./router.ts";
import { keepaliveSeconds, tunnelMtu, WireGuard } from "./wireguard.ts";

const tunnelName = "hub0";
const retryMs = 2000;

/** The link of a pod in a job: a router of its own, with an uplink, a tunnel to the hub, and a forwarder for names. */
export class TunnelLink implements Link {
  readonly changes = new Changes();
  readonly #pod: PodState;
  readonly #namespace: NetworkNamespace;
  readonly #place: HelperPlace;
  readonly #names: Helper;
  readonly #search = new HubSearch();
  /** A pod that runs keeps them through an upgrade. */
  readonly #programs: TunnelSpec["programs"];
  #parts: { router: Router; tunnel: WireGuard } | undefined;
  /** What is in force. */
  #applied: TunnelSpec | undefined;
  #failure: string | undefined;
  #unanswered: string | undefined;
  #rounds = 0;

  constructor(namespace: NetworkNamespace, pod: PodState, folder: string) {
    this.#pod = pod;
    this.#namespace = namespace;
    this.#place = { folder, launchFolder: folder, changes: this.changes };
    this.#names = new Helper("dnsmasq", this.#place);
    this.#programs = this.#spec.tunnel.programs;
    void this.#keep();
  }

  get isUp(): boolean {
    return this.#applied !== undefined && this.#helpers.every(({ pid }) => pid);
  }

  get trouble(): Link["trouble"] {
    const message = this.#failure ?? this.#helpers.find(({ trouble }) => trouble)?.trouble;
    if (this.#unanswered && !this.#failure) return { message: this.#unanswered, isFinal: false };
    return message === undefined ? undefined : { message, isFinal: true };
  }

  get #helpers(): Helper[] {
    return this.#parts ? [this.#parts.router.uplink.helper, this.#parts.tunnel.helper, this.#names] : [];
  }

  get #spec(): PodNetworkSpec & { tunnel: TunnelSpec } {
    return this.#pod.spec.network as PodNetworkSpec & { tunnel: TunnelSpec };
  }

  async #keep(): Promise<never> {
    for (;;) {
      this.#failure = await this.#apply().then(() => undefined, messageOf);
      this.changes.notify();
      if (this.#failure) await sleep(retryMs);
      else await this.#pod.changes.until(() => !isDeepStrictEqual(this.#spec.tunnel, this.#applied));
    }
  }

  async #create(): Promise<{ router: Router; tunnel: WireGuard }> {
    const router = await Router.create(this.#place);
    await router.attach(this.#namespace, this.#spec.address).catch((error: unknown) => {
      router.namespace.close();
      throw error;
    });
    return { router, tunnel: new WireGuard(tunnelName, router.namespace, this.#place, { inJob: true }) };
  }

  async #apply(): Promise<void> {
    const { address, hostPorts, tunnel: wanted } = this.#spec;
    const { routes } = wanted;
    const before = this.#applied;
    const { router, tunnel } = (this.#parts ??= await this.#create());
    const index = await tunnel.createLink();
    router.uplink.run(this.#program("slirp4netns"), false);
    if (before && !isDeepStrictEqual(before.hub, wanted.hub)) await tunnel.helper.stop();
    tunnel.run(this.#program("wireguard-go"), (signal) => this.#findHub(tunnel, signal));
    this.#forwardNames(this.#program("dnsmasq"), router.namespace, routes);

    const dropped = (before?.routes ?? []).filter((range) => !routes.includes(range)).map(deleteRoute);
    const setRoutes = (namespace: NetworkNamespace, added: Buffer[]): Promise<void> =>
      namespace.configure(async (links) => {
        await links.send(...added);
        for (const request of dropped) await links.send(request).catch(() => {});
      });
    await setRoutes(
      router.namespace,
      [hubAddress, ...routes].map((range) => setRoute(range, { index })),
    );
    // The pod's link stays wide for what goes outside.
    await setRoutes(
      this.#namespace,
      routes.map((range) => setRoute(range, { via: routerAddress, mtu: tunnelMtu })),
    );
    // The hub takes only the pod's address from this tunnel.
    await router.setRules(this.#program("nft"), {
      snat: [`oifname "${tunnelName}" ip saddr != ${address} snat to ${address}`],
      more: directRules(tunnelName),
    });
    if (hostPorts.length > 0) {
      await this.changes.until(() => router.uplink.helper.pid ?? router.uplink.helper.trouble);
      await router.uplink.open(address, hostPorts);
    }
    if (!before) this.#offerDirectPaths(router, index);
    this.#applied = wanted;
  }

  #program(name: keyof TunnelSpec["programs"]): string {
    return onThisHost(this.#programs[name]);
  }

  #offerDirectPaths(router: Router, index: number): void {
    const paths = new DirectPaths({
      router,
      place: this.#place,
      address: this.#spec.address,
      hostAddress: readVersioned<Announcement>(this.#pod.spec.job?.announcement ?? "", 1)?.address ?? "",
      hubLink: { name: tunnelName, index },
      linkTable: () => readIfExists(`/proc/${this.#names.pid}/net/dev`) ?? "",
      programs: { nft: this.#program("nft"), wireguard: this.#program("wireguard-go") },
      shared: () => this.#spec.tunnel.direct,
    });
    void paths.run();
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
    const { privateKey, hub } = this.#spec.tunnel;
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
