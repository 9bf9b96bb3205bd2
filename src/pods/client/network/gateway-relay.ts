/** Gateways call a hub beyond SSH at a UDP port of farlet's host. What they send is WireGuard's, and stays closed. */

import { createSocket, type RemoteInfo } from "node:dgram";
import { once } from "node:events";
import type { Duplex } from "node:stream";
import { childController, onAbort } from "../../../async/abort.ts";
import { sleep } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import { obtain } from "../../../data/obtain.ts";
import type { ProviderContext } from "../../../sdk/provider.ts";
import { hostNetwork } from "../../../site/host/identity.ts";
import type { Site } from "../../../site/site.ts";
import { readDatagrams, writeDatagram } from "../../../site/ssh/datagrams.ts";
import { hubWhereabouts, type Whereabouts } from "./hub-whereabouts.ts";
import type { NetworkOptions } from "./options.ts";

/** Anybody may send to the port, and the hub answers only its peers. */
const mostUnanswered = 256;
/** A gateway sends every 10 s. */
const idleMs = 60_000;

const retryMs = 10_000;

type Context = Pick<ProviderContext<NetworkOptions>, "options" | "hostIP" | "log" | "signal">;

interface Caller {
  stream: Promise<Duplex | undefined>;
  idle: NodeJS.Timeout;
  end(): void;
}

export class GatewayRelay {
  readonly #socket = createSocket("udp4");
  readonly #site: Site;
  readonly #context: Context;
  readonly #callers = new Map<string, Caller>();
  readonly #unanswered = new Set<Caller>();
  #own: { port: number; whereabouts: Whereabouts } | undefined;
  #hubPort: number | undefined;

  /** Without a port in the configuration it takes `lastPort`, or else any. */
  constructor(site: Site, lastPort: number | undefined, context: Context, onOpen: () => void) {
    this.#site = site;
    this.#context = context;
    this.#socket.on("error", () => {}).on("message", (datagram, from) => void this.#take(datagram, from));
    onAbort(context.signal, () => this.#socket.close());
    void this.#open(lastPort).then(onOpen);
  }

  /** Gives where gateways find that port of the site's. There is none until this host's is open. */
  leadTo(hubPort: number | undefined): { port: number | undefined; whereabouts?: Whereabouts } {
    if (hubPort !== this.#hubPort) for (const caller of this.#callers.values()) caller.end();
    this.#hubPort = hubPort;
    return this.#own ?? { port: undefined };
  }

  async #open(lastPort: number | undefined): Promise<void> {
    const { options, hostIP, log, signal } = this.#context;
    for (let port = options.hub.port ?? lastPort ?? 0; !signal.aborted; port = options.hub.port ?? 0) {
      try {
        await once(this.#socket.bind(port), "listening", { signal });
        const whereabouts = hubWhereabouts(undefined, hostNetwork(), [hostIP]);
        this.#own = { port: this.#socket.address().port, whereabouts };
        return;
      } catch (error) {
        if (signal.aborted || (port !== 0 && options.hub.port === undefined)) continue;
        log.warn({ port, error: messageOf(error) }, "cannot open the UDP port for gateways; retrying");
        await sleep(retryMs, signal);
      }
    }
  }

  async #take(datagram: Buffer, from: RemoteInfo): Promise<void> {
    const [key, port] = [`${from.address}:${from.port}`, this.#hubPort];
    if (!port) return;
    const caller = obtain(this.#callers, key, () => this.#connect(key, from, port));
    caller.idle.refresh();
    const stream = await caller.stream;
    if (stream) writeDatagram(stream, datagram);
  }

  #connect(key: string, from: RemoteInfo, udp: number): Caller {
    const life = childController(this.#context.signal);
    const end = (): void => {
      if (this.#callers.get(key) === caller) this.#callers.delete(key);
      this.#unanswered.delete(caller);
      clearTimeout(caller.idle);
      life.abort();
    };
    const answer = (datagram: Buffer): void => {
      this.#unanswered.delete(caller);
      if (!life.signal.aborted) this.#socket.send(datagram, from.port, from.address);
    };
    const stream = this.#site.dial({ udp }, life.signal).then(
      (opened) => readDatagrams(opened, answer).once("close", end),
      () => (end(), undefined),
    );
    const caller: Caller = { stream, idle: setTimeout(end, idleMs).unref(), end };
    const [oldest] = this.#unanswered.add(caller);
    if (this.#unanswered.size > mostUnanswered) oldest?.end();
    return caller;
  }
}
