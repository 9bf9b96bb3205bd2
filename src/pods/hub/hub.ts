import { readFileSync, statSync, truncateSync } from "node:fs";
import { Changes, inSeconds } from "../../async/changes.ts";
import { ignoringErrors, messageOf } from "../../data/errors.ts";
import { routesIn } from "../../host/routes.ts";
import { relays, type AttachAnswer, type AttachRequest, type HubConfig, type HubStatus } from "../protocol/hub.ts";
import { hubAddress } from "../protocol/network.ts";
import { mostLogBytes, type Helper, type HelperPlace } from "../supervisor/network/helper.ts";
import { NetworkNamespace } from "../supervisor/network/namespace.ts";
import { deleteRoute, setRoute } from "../supervisor/network/netlink.ts";
import { Router, type Rules } from "../supervisor/network/router.ts";
import { uplinkName } from "../supervisor/network/uplink.ts";
import { apiRules, behindUplink } from "./api-access.ts";
import { FarletRelay } from "./farlet-relay.ts";
import { Peers, peersLink } from "./peers.ts";
import { Records } from "./records.ts";
import { serviceHelpers, Services } from "./services.ts";

interface Parts {
  router: Router;
  services: Services;
  peers: Peers;
}

/** The API server's address and the host's resolver may change without a word. */
const reviewSeconds = 30;
const retrySeconds = 2;
const tendMs = 2000;

/** One entry's router, with Services, names, and the tunnels of gateways and of pods on other hosts. */
export class Hub {
  readonly changes = new Changes();
  config: HubConfig | undefined;
  readonly relays = Object.values(relays).map(({ socket, address }) => new FarletRelay(socket, address));
  readonly #records: Records;
  readonly #place: HelperPlace;
  /** Of an earlier hub, whose helpers still serve. */
  readonly #adopted: NetworkNamespace | undefined;
  readonly #stopping = new AbortController();
  readonly #keeping: Promise<void>;
  /** The last request for each address, while its connection is open. */
  readonly #attached = new Map<string, AttachRequest>();
  #parts: Parts | undefined;
  #revision = 0;
  #failure: string | undefined;
  /** What the slow part of the last configuration depended on, and when it is due again. */
  #reviewed = { settings: "", dueAt: 0 };
  /** By range: the index of its link, 0 if it is refused, or -1 for an earlier hub's. */
  #routes = new Map<string, number>();
  #tunnelIndex: number | undefined;

  constructor(folder: string, launchFolder: string) {
    const records = (this.#records = new Records(folder));
    this.#place = { folder, launchFolder, changes: this.changes, records };
    const inside = serviceHelpers.map((name) => records.get(name)).find(Boolean);
    // One that was recorded and had not yet gone inside has ended with its hub.
    this.#adopted = inside && ignoringErrors(() => NetworkNamespace.of(inside.pid, launchFolder));
    // Peers may have gone meanwhile, and their routes must follow.
    const routes = inside && ignoringErrors(() => routesIn(readFileSync(`/proc/${inside.pid}/net/route`, "utf8")));
    for (const { link, range } of routes ?? []) if (link === peersLink) this.#routes.set(range, -1);
    this.#keeping = this.#keep();
    setInterval(() => this.#tend(), tendMs);
  }

  get hasAdopted(): boolean {
    return this.#adopted !== undefined;
  }

  get status(): Omit<HubStatus, "bundle"> {
    const trouble = this.#failure ?? this.#helpers.find(({ trouble }) => trouble)?.trouble;
    const ready = !trouble && this.#revision > 0 && this.#helpers.every(({ pid }) => pid);
    const { port, heard } = this.#parts?.peers ?? {};
    return { revision: this.#revision, ready, trouble, port, heard };
  }

  get #helpers(): Helper[] {
    if (!this.#parts) return [];
    const { router, services, peers } = this.#parts;
    return [
      router.uplink.helper,
      ...Object.values(services.helpers),
      ...(this.config?.tunnel ? [peers.tunnel.helper] : []),
    ];
  }

  configure(config: HubConfig): void {
    this.config = config;
    this.changes.notify();
  }

  /** The pod's host ports stay open until it has `left`. */
  async attach(request: AttachRequest, left: Promise<void>): Promise<AttachAnswer> {
    const { address, namespaces, hostPorts } = request;
    await this.changes.until(() => this.#parts ?? this.#failure);
    if (!this.#parts) return { trouble: this.#failure };
    const { router } = this.#parts;
    const { uplink } = router;
    const answer: AttachAnswer = {};
    this.#attached.set(address, request);
    try {
      if (request.router !== this.#records.router) {
        const pod = new NetworkNamespace(namespaces, this.#place.launchFolder);
        await router.attach(pod, address).finally(() => pod.close());
      }
      answer.router = this.#records.router;
      if (hostPorts.length > 0) {
        await this.changes.until(() => uplink.helper.pid ?? uplink.helper.trouble);
        // A pod that ended while there was no hub has left its own behind.
        await uplink.close((other) => !this.config?.pods.includes(other));
        await uplink.open(address, hostPorts);
      }
    } catch (error) {
      answer.trouble = messageOf(error);
    }
    void left.then(async () => {
      if (this.#attached.get(address) !== request) return;
      this.#attached.delete(address);
      if (hostPorts.length > 0) await uplink.close((other) => other === address).catch(() => {});
    });
    return answer;
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#keeping;
    await Promise.all(this.#helpers.map((helper) => helper.stop()));
    await this.#records.endAll();
  }

  async #keep(): Promise<void> {
    const { signal } = this.#stopping;
    await this.changes.until(() => this.config, Infinity, signal);
    while (!signal.aborted) {
      const config = this.config as HubConfig;
      this.#failure = await this.#apply(config).then(() => undefined, messageOf);
      this.#revision = config.revision;
      this.changes.notify();
      const dueAt = this.#failure ? inSeconds(retrySeconds) : this.#reviewed.dueAt;
      await this.changes.until(() => this.config !== config, dueAt, signal);
    }
  }

  async #create(): Promise<Parts> {
    if (!this.#adopted) await this.#records.endAll();
    const router = this.#adopted
      ? new Router(this.#adopted, this.#place)
      : await Router.create(this.#place, hubAddress);
    const { namespace } = router;
    return {
      router,
      services: new Services(router, this.#place),
      peers: new Peers(namespace, this.#place, this.#records),
    };
  }

  async #apply(config: HubConfig): Promise<void> {
    const { node, programs, access, api, tunnel } = config;
    const { router, services, peers } = (this.#parts ??= await this.#create());
    if (tunnel) {
      this.#tunnelIndex ??= await peers.tunnel.createLink();
      await peers.configure(tunnel);
    } else await peers.close();
    await this.#route(router, config);

    const settings = JSON.stringify([node, programs, access, api]);
    if (settings === this.#reviewed.settings && performance.now() < this.#reviewed.dueAt) return;
    for (const relay of access ? [] : this.relays) await relay.open(router.namespace);
    const server =
      api &&
      access &&
      (await behindUplink(api.server.host).catch((error: unknown) => {
        // A proxy may know a name that this host does not. Pods then have the Service's own endpoints.
        if (!access.proxy) throw error;
      }));
    const direct = api && server ? apiRules(api, server) : {};
    const { address } = relays.api;
    const rules: Rules = api && !access ? apiRules({ ...api, server: address }, address.host) : direct;
    // What comes through a tunnel leaves by this host only as a call of a Service.
    const closed = `iifname "${peersLink}" oifname "${uplinkName}" ct status & dnat == 0 reject`;
    // The rules come first, since they alone keep pods from the loopback that the uplink reaches.
    await router.setRules(programs.nft, { ...rules, forward: [...(rules.forward ?? []), closed] });
    router.uplink.run(programs.slirp4netns, true);
    await this.changes.until(
      () => router.uplink.helper.pid ?? router.uplink.helper.trouble,
      Infinity,
      this.#stopping.signal,
    );
    await services.configure(config);
    this.#reviewed = { settings, dueAt: inSeconds(reviewSeconds) };
  }

  /** A pod on this host has a route of its own. No address of a pod's range may leave by the uplink. */
  async #route({ namespace }: Router, { ranges, tunnel }: HubConfig): Promise<void> {
    const wanted = new Map(ranges.map((range) => [range, 0]));
    for (const range of Object.values(tunnel?.peers ?? {}).flat()) wanted.set(range, this.#tunnelIndex ?? 0);
    const added = [...wanted].filter(([range, index]) => this.#routes.get(range) !== index);
    const dropped = [...this.#routes.keys()].filter((range) => !wanted.has(range));
    if (added.length + dropped.length === 0) return;
    await namespace.configure(async (links) => {
      await links.send(...added.map(([range, index]) => setRoute(range, { index })));
      for (const range of dropped) await links.send(deleteRoute(range)).catch(() => {});
    });
    this.#routes = wanted;
  }

  #tend(): void {
    this.#records.flush();
    void this.#parts?.peers
      .observe()
      .catch(() => {})
      .then(() => this.changes.notify());
    // A log that has reached its limit takes no more, and its end is what tells of trouble.
    for (const { log } of this.#helpers)
      ignoringErrors(() => statSync(log).size > mostLogBytes / 2 && truncateSync(log));
  }
}
