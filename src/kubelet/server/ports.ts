import { once } from "node:events";
import { createServer, type Server, type Socket } from "node:net";
import { join } from "node:path";
import { errorCode, messageOf } from "../../data/errors.ts";
import { readReplaceable, writeFileAtomic } from "../../host/files.ts";
import type { Logger } from "../../telemetry/log.ts";

interface PortsFile {
  version: 1;
  ports: Record<string, number>;
}

export interface PortsOptions {
  stateDir: string;
  range: { first: number; last: number };
  host: string;
  log: Logger;
}

export interface Listener {
  port: number;
  /** Tells whether it was still open. */
  close(): boolean;
}

/** Nodes that start together share a write. A crash before it costs a new node only a change of port. */
const saveDelayMs = 200;

/** Gives each node a port of the range, and the same one after a restart. */
export class Ports {
  readonly #options: PortsOptions;
  readonly #path: string;
  /** By port, so that the range bounds it however many names come and go. */
  readonly #owners = new Map<number, string>();
  /** The same by name. */
  readonly #ports = new Map<string, number>();
  readonly #servers = new Map<number, Server>();
  readonly #listening = new Set<string>();
  /** Where the next search begins, so that ports of other programs are not tried again for every node. */
  #cursor = 0;
  #saveTimer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(options: PortsOptions) {
    this.#options = options;
    this.#path = join(options.stateDir, "kubelet-ports.json");
    const { first, last } = options.range;
    for (const [name, port] of Object.entries(readReplaceable<PortsFile>(this.#path, 1)?.ports ?? {})) {
      if (Number.isInteger(port) && port >= first && port <= last) this.#give(port, name);
    }
  }

  async listen(name: string, accept: (socket: Socket) => void): Promise<Listener> {
    if (this.#listening.has(name)) throw new Error(`node ${name} has a kubelet port already`);
    this.#listening.add(name);
    try {
      for (const port of this.#candidates(name)) {
        const server = await this.#bind(port, accept);
        if (!server) continue;
        this.#remember(name, port);
        return { port, close: () => this.#release(name, port, server) };
      }
      const { range, host } = this.#options;
      throw new Error(
        `no kubelet port is left for node ${name}: all of ${range.first}-${range.last} on ${host} are taken. ` +
          "Each node needs one: widen kubelet.ports",
      );
    } catch (error) {
      this.#listening.delete(name);
      throw error;
    }
  }

  close(): void {
    this.#closed = true;
    for (const server of this.#servers.values()) server.close();
    this.#servers.clear();
    if (this.#saveTimer) this.#save();
  }

  /** The node's own port, then those of nobody, then those of nodes that are not here now. */
  *#candidates(name: string): Generator<number> {
    const { first, last } = this.#options.range;
    const size = last - first + 1;
    const own = this.#ports.get(name);
    if (own !== undefined && !this.#servers.has(own)) yield own;
    for (const owned of [false, true]) {
      for (let step = 0, start = this.#cursor; step < size; step++) {
        const port = first + ((start + step) % size);
        if (this.#servers.has(port) || this.#owners.has(port) !== owned) continue;
        this.#cursor = port - first + 1;
        yield port;
      }
    }
  }

  /** Gives undefined if another program has the port. */
  async #bind(port: number, accept: (socket: Socket) => void): Promise<Server | undefined> {
    const { host, log } = this.#options;
    const server = createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: 30_000 }, accept);
    this.#servers.set(port, server);
    try {
      // A server that is closed before it listens never says so, hence the race.
      await Promise.race([once(server.listen({ port, host }), "listening"), once(server, "close")]);
      if (this.#closed) throw new Error("farlet is stopping");
    } catch (error) {
      this.#servers.delete(port);
      server.close();
      if (errorCode(error) === "EADDRINUSE") return undefined;
      const advice =
        errorCode(error) === "EADDRNOTAVAIL" ? ". That is no address of this host: set kubelet.listenAddress" : "";
      throw new Error(`cannot open kubelet port ${port} on ${host}: ${messageOf(error)}${advice}`, { cause: error });
    }
    server.on("error", (error) => log.warn({ port, error: error.message }, "the kubelet port could not take a caller"));
    return server;
  }

  #release(name: string, port: number, server: Server): boolean {
    if (this.#servers.get(port) !== server) return false;
    this.#servers.delete(port);
    this.#listening.delete(name);
    server.close();
    return true;
  }

  #remember(name: string, port: number): void {
    const before = this.#ports.get(name);
    if (before === port) return;
    if (before !== undefined) this.#owners.delete(before);
    this.#give(port, name);
    this.#saveTimer ??= setTimeout(() => this.#save(), saveDelayMs);
  }

  #give(port: number, name: string): void {
    this.#ports.delete(this.#owners.get(port) ?? "");
    this.#owners.set(port, name);
    this.#ports.set(name, port);
  }

  #save(): void {
    clearTimeout(this.#saveTimer);
    this.#saveTimer = undefined;
    const ports = Object.fromEntries([...this.#owners].map(([port, name]) => [name, port]));
    try {
      writeFileAtomic(this.#path, `${JSON.stringify({ version: 1, ports } satisfies PortsFile)}\n`);
    } catch (error) {
      this.#options.log.warn({ error: messageOf(error) }, "cannot save the kubelet ports: a restart may change them");
    }
  }
}
