import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { sleep } from "../../../async/time.ts";
import { ignoringErrors } from "../../../data/errors.ts";
import { parseCidr, withinAny } from "../../../data/ip.ts";
import { hostAndPort } from "../../../host/dial.ts";
import { readVersioned, refreshFolder, writeFileAtomic } from "../../../host/files.ts";
import type { HelperPlace } from "./helper.ts";
import { addMarkRule, deleteRoute, setRoute } from "./netlink.ts";
import type { Router, Rules } from "./router.ts";
import { keepaliveSeconds, newKeys, WireGuard, withoutPeer, type Settings } from "./wireguard.ts";

/** `ADDRESS.json`, by which a job offers others a direct path to its pod. */
interface Offer {
  version: 1;
  publicKey: string;
  endpoint: string;
  /** The pods that it has called. */
  wants: string[];
}

export interface DirectOptions {
  router: Router;
  place: HelperPlace;
  /** The pod's, and its host's. */
  address: string;
  hostAddress: string;
  hubLink: { name: string; index: number };
  /** The router's /proc/net/dev. */
  linkTable(): string;
  programs: { nft: string; wireguard: string };
  /** Where the entry's jobs leave their offers, and the ranges of its pods. */
  shared(this: void): { folder: string; ranges: string[] };
}

interface Peer {
  offer: Offer;
  isRouted: boolean;
  /** The bytes that have come from it, and the looks since that changed. */
  received: number;
  silentLooks: number;
}

const linkName = "direct0";
/** The mark of connections that last came through the hub, and the table that leads back there. */
const throughHub = 1;
const busyPacketsPerSecond = 50;
const lookMs = 1000;
const mostLooksApart = 8;
/** Each end sends a keepalive at each look. */
const mostSilentLooks = { routed: 6, awaited: 60 };
const mostPeers = 256;

/** A reply takes the way by which its connection last came, since the hub must undo what it did for a Service. */
export function directRules(hubLink: string): Rules["more"] {
  const set = (name: string): string => `set ${name} { type ipv4_addr; flags dynamic; timeout 3s; }`;
  const isBusy = `oifname "${hubLink}" update @rates { ip daddr limit rate over ${busyPacketsPerSecond}/second }`;
  return [
    ...["rates", "called", "answered"].map(set),
    "chain ways { type filter hook prerouting priority -150;",
    `iifname "${hubLink}" ct direction original ct mark set ${throughHub}`,
    `iifname "${linkName}" ct direction original ct mark set 0`,
    "ct direction reply meta mark set ct mark",
    "}",
    "chain busy { ct direction original update @called { ip daddr }; ct direction reply update @answered { ip daddr }; }",
    `chain counting { type filter hook forward priority 0; ${isBusy} jump busy; }`,
  ];
}

/** The routes for those rules. They matter once the caller can be reached otherwise: directly, or behind the same router. */
export function wayBackToHub(hubLinkIndex: number): Buffer[] {
  return [setRoute("0.0.0.0/0", { index: hubLinkIndex, table: throughHub }), addMarkRule(throughHub)];
}

/** Of a link, in the text of /proc/net/dev. */
export function packetsSent(table: string, link: string): number {
  return Number(new RegExp(`^\\s*${link}:(.*)`, "m").exec(table)?.[1]?.trim().split(/\s+/)[9] ?? 0);
}

/**
 * Takes the traffic between two busy jobs off the hub, through a second tunnel that starts only then. A path is used
 * once both ends have shaken hands on it, and is left when it falls silent, so hosts that cannot reach each other lose nothing.
 */
export class DirectPaths {
  readonly #options: DirectOptions;
  readonly #tunnel: WireGuard;
  readonly #peers = new Map<string, Peer>();
  readonly #wants = new Set<string>();
  #own: { privateKey: string; publicKey: string; index: number; port: number } | undefined;
  #published = "";

  constructor(options: DirectOptions) {
    this.#options = options;
    this.#tunnel = new WireGuard(linkName, options.router.namespace, options.place, { inJob: true });
  }

  #fileOf(address: string): string {
    return join(this.#options.shared().folder, `${address}.json`);
  }

  #offerOf(address: string): Offer | undefined {
    return ignoringErrors(() => readVersioned<Offer>(this.#fileOf(address), 1));
  }

  async run(signal: AbortSignal): Promise<void> {
    const { hubLink, address } = this.#options;
    const withdraw = (): unknown => this.#published && ignoringErrors(() => rmSync(this.#fileOf(address)));
    process.once("exit", withdraw);
    for (let before = 0, inVain = 0, rest = 0; !signal.aborted; await sleep(lookMs, signal)) {
      try {
        await this.#reviewPeers();
        const sent = packetsSent(this.#options.linkTable(), hubLink.name);
        const isBusy = sent - before > busyPacketsPerSecond;
        before = sent;
        if (!isBusy) inVain = rest = 0;
        else if (rest-- <= 0) {
          await this.#meet();
          // A pod that is busy with Services alone would otherwise run nft every second.
          rest = Math.min(Math.floor(inVain++ / 3), mostLooksApart);
        }
      } catch {
        // The hub carries all that has no direct path.
      }
    }
    process.off("exit", withdraw);
    withdraw();
    await this.#tunnel.helper.stop();
  }

  async #busy(set: string): Promise<string[]> {
    const { router, programs, shared } = this.#options;
    const listed = await router.run([programs.nft, "list", "set", "ip", "farlet", set]);
    const isPod = withinAny(shared().ranges.map(parseCidr));
    return (listed.match(/\d+\.\d+\.\d+\.\d+/g) ?? []).filter((one) => isPod(one) && !this.#peers.get(one)?.isRouted);
  }

  /** The caller offers first. One that answers cannot tell a call of its own address from one of a Service. */
  async #meet(): Promise<void> {
    const { address, shared } = this.#options;
    const [called, answered] = [await this.#busy("called"), await this.#busy("answered")];
    ignoringErrors(() => refreshFolder(shared().folder));
    const partners = [...called, ...answered.filter((other) => this.#offerOf(other)?.wants.includes(address))];
    if (partners.length === 0) return;
    for (const other of called) if (this.#wants.size < mostPeers) this.#wants.add(other);
    await this.#offer();
    for (const other of partners) {
      const [offer, known] = [this.#offerOf(other), this.#peers.get(other)];
      if (!offer || offer.publicKey === known?.offer.publicKey) continue;
      if (known) await this.#drop(other, known);
      if (this.#peers.size >= mostPeers) return;
      await this.#tunnel.set(peerSettings(other, offer));
      this.#peers.set(other, { offer, isRouted: false, received: 0, silentLooks: 0 });
    }
  }

  async #offer(): Promise<void> {
    const { router, place, address, hostAddress, hubLink, programs, shared } = this.#options;
    const tunnel = this.#tunnel;
    if (!this.#own) {
      const index = await tunnel.createLink();
      await router.namespace.configure((links) => links.send(...wayBackToHub(hubLink.index)));
      const own = (this.#own = { ...newKeys(), index, port: 0 });
      tunnel.run(programs.wireguard, async () => {
        if ((await tunnel.get()).port === 0) throw new Error("it has not opened its port");
        const peers = [...this.#peers].flatMap(([other, { offer }]) => peerSettings(other, offer));
        // Peers follow it to another port as soon as it greets them.
        await tunnel.set([["private_key", own.privateKey], ...peers]);
        own.port = (await tunnel.get()).port;
      });
    }
    await place.changes.until(() => tunnel.helper.pid ?? tunnel.helper.trouble);
    if (!tunnel.helper.pid) throw new Error(tunnel.helper.trouble);
    const { publicKey, port } = this.#own;
    const offer: Offer = { version: 1, publicKey, endpoint: hostAndPort(hostAddress, port), wants: [...this.#wants] };
    if (JSON.stringify(offer) === this.#published) return;
    // Not its parent, which may be an absent mount's.
    ignoringErrors(() => mkdirSync(shared().folder, 0o700));
    writeFileAtomic(this.#fileOf(address), JSON.stringify(offer));
    this.#published = JSON.stringify(offer);
  }

  async #reviewPeers(): Promise<void> {
    if (this.#peers.size === 0) return;
    const { router } = this.#options;
    // While wireguard-go cannot be started again, the hub takes over.
    const states = this.#tunnel.helper.trouble ? undefined : (await this.#tunnel.get()).peers;
    for (const [other, peer] of this.#peers) {
      const state = states?.get(peer.offer.publicKey);
      peer.silentLooks = state?.received === peer.received ? peer.silentLooks + 1 : 0;
      peer.received = state?.received ?? 0;
      if (!state || peer.silentLooks > mostSilentLooks[peer.isRouted ? "routed" : "awaited"])
        await this.#drop(other, peer);
      else if (state.shakenAt > 0 && !peer.isRouted) {
        await router.namespace.configure((links) => links.send(setRoute(other, { index: this.#own?.index })));
        peer.isRouted = true;
      }
    }
    // Its own timer would send none while the other end's arrive. Turning it on sends one at once.
    const keepalives = [...this.#peers.values()].flatMap(({ offer, isRouted }): Settings =>
      isRouted
        ? [
            ["public_key", offer.publicKey],
            ["persistent_keepalive_interval", 0],
            ["persistent_keepalive_interval", keepaliveSeconds],
          ]
        : [],
    );
    if (keepalives.length > 0) await this.#tunnel.set(keepalives);
  }

  async #drop(address: string, { offer, isRouted }: Peer): Promise<void> {
    if (isRouted) await this.#options.router.namespace.configure((links) => links.send(deleteRoute(address)));
    this.#peers.delete(address);
    this.#wants.delete(address);
    await this.#tunnel.set(withoutPeer(offer.publicKey));
  }
}

function peerSettings(address: string, { publicKey, endpoint }: Offer): Settings {
  return [
    ["public_key", publicKey],
    ["endpoint", endpoint],
    ["allowed_ip", `${address}/32`],
    ["persistent_keepalive_interval", keepaliveSeconds],
  ];
}
