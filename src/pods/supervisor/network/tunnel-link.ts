import { lookup } from "node:dns/promises";
import { isDeepStrictEqual } from "node:util";
import { Changes } from "../../../async/changes.ts";
import { backoffMs, sleep } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import { hostAndPort } from "../../../host/dial.ts";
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
import { hubCandidates, networkIdentity, ownSubnets } from "./hub-addresses.ts";
import type { Link } from "./link.ts";
import type { NetworkNamespace } from "./namespace.ts";
import { deleteRoute, setRoute } from "./netlink.ts";
import { hostNameServers } from "./resolver.ts";
import { Router } from "./router.ts";
import { keepaliveSeconds, tunnelMtu, WireGuard, type Settings } from "./wireguard.ts";

const tunnelName = "hub0";
/** How long each of the hub's addresses gets for a handshake, round by round. */
const handshakeWait = { initialMs: 1000, maxMs: 8000 };
const retryMs = 2000;

/** The link of a pod in a job: a router of its own, with an uplink, a tunnel to the hub, and a forwarder for names. */
export class TunnelLink implements Link {
  readonly changes = new Changes();
  readonly #pod: PodState;
  readonly #namespace: NetworkNamespace;
  readonly #place: HelperPlace;
  readonly #names: Helper;
  /** A pod that runs keeps them through an upgrade. */
  readonly #programs: TunnelSpec["programs"];
  #parts: { router: Router; tunnel: WireGuard } | undefined;
  /** What is in force. */
  #applied: TunnelSpec | undefined;
  #failure: string | undefined;
  #unanswered: string | undefined;
  /** The address at which the hub last answered. */
  #reached: string | undefined;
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
    return { router, tunnel: new WireGuard(tunnelName, router.namespace, this.#place) };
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
    const candidates = hubCandidates(hub, networkIdentity(), ownSubnets());
    const handshakeMs = backoffMs(handshakeWait, ++this.#rounds, 0);
    for (const candidate of new Set([...candidates.filter((one) => one === this.#reached), ...candidates])) {
      const found = await lookup(candidate).catch(() => undefined);
      if (!found) continue;
      const peer: Settings = [
        ["public_key", hub.publicKey],
        ["endpoint", hostAndPort(found.address, hub.port)],
        ["allowed_ip", "0.0.0.0/0"],
        ["persistent_keepalive_interval", keepaliveSeconds],
      ];
      // A new peer greets at once, while one that has a new address would wait 5 s.
      await tunnel.set([["replace_peers", true], ...peer]);
      for (
        let waitMs = 2, endAt = performance.now() + handshakeMs;
        performance.now() < endAt;
        waitMs = Math.min(1.5 * waitMs, 200)
      ) {
        await sleep(waitMs, signal);
        signal.throwIfAborted();
        if (!(await tunnel.get()).peers.get(hub.publicKey)?.shakenAt) continue;
        [this.#reached, this.#unanswered, this.#rounds] = [candidate, undefined, 0];
        return;
      }
    }
    const where = candidates.length > 0 ? `on UDP port ${hub.port} of ${candidates.join(", ")}` : "at any address";
    this.#unanswered = `this host does not reach the hub ${where}: set hub.address and hub.port to what it does reach`;
    this.changes.notify();
    throw new Error(this.#unanswered);
  }
}
