import { constants } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { createServer, type Server } from "node:https";
import type { Socket } from "node:net";
import type { Logger } from "../../telemetry/log.ts";
import { Connection, type Endpoint } from "./connection.ts";
import type { Dispatcher } from "./dispatcher.ts";
import type { ServedNode } from "./served-node.ts";
import type { TlsSettings } from "./tls-settings.ts";

export interface ConnectionLimits {
  /** Over all nodes. One more is refused. */
  connections: number;
  /** Connections that have sent no request yet. One more ends the oldest, so that silent ones lock nobody out. */
  newcomers: number;
  /** For the TLS handshake and the first request's headers together. */
  firstRequestMs: number;
  /** Between requests. Go's clients give up an idle connection sooner, so they never reuse one as it closes. */
  idleMs: number;
}

export const defaultLimits: ConnectionLimits = {
  connections: 8192,
  newcomers: 1024,
  firstRequestMs: 15_000,
  idleMs: 120_000,
};

/** A command travels in the URL, and may be a whole script. */
const maxHeaderSize = 256 * 1024;

/** The one TLS and HTTP server behind all ports. It never listens itself, so Node.js's own deadlines do not run. */
export class Connections {
  readonly #server: Server;
  readonly #limits: ConnectionLimits;
  readonly #log: Logger;
  readonly #open = new Map<string, Connection>();
  readonly #newcomers = new Set<Connection>();
  #authorities: readonly string[] = [];
  #full = false;
  /** The callers who came before `open`. */
  #early: [Socket, Endpoint][] | undefined = [];

  constructor(dispatcher: Dispatcher, limits: ConnectionLimits, log: Logger) {
    this.#limits = limits;
    this.#log = log;
    this.#server = createServer({
      // Asked for but not required, or callers with a token could not connect.
      requestCert: true,
      rejectUnauthorized: false,
      ca: [],
      maxHeaderSize,
      requestTimeout: 0,
      headersTimeout: 0,
      keepAliveTimeout: 0,
    });
    this.#server.on("request", (request, response) => {
      const connection = this.#begin(request, "request");
      if (!connection) return;
      response.once("close", () => connection.endCall(limits.idleMs));
      void dispatcher.respond(connection, request, response);
    });
    this.#server.on("upgrade", (request, socket, head) => {
      // The HTTP server has let go of the socket, and a failure shows as its "close".
      socket.on("error", () => {});
      const connection = this.#begin(request, "upgrade");
      if (!connection) return;
      void dispatcher.upgrade(connection, { request, socket, head, log: log.child({ node: connection.node.name }) });
    });
  }

  /** Applies to the connections that come from now on. */
  useTls({ serving, authorities }: TlsSettings): void {
    this.#server.setSecureContext({
      ...serving,
      // Even an empty list replaces the system's CAs.
      ca: authorities,
      minVersion: "TLSv1.2",
      // Each connection shows its certificate once, in a full handshake.
      secureOptions: constants.SSL_OP_NO_TICKET | constants.SSL_OP_NO_RENEGOTIATION,
    });
    this.#authorities = authorities;
  }

  /** Call it once the TLS settings are whole. */
  open(): void {
    const early = this.#early ?? [];
    this.#early = undefined;
    for (const [socket, endpoint] of early) this.accept(socket, endpoint);
  }

  accept(socket: Socket, endpoint: Endpoint): void {
    socket.on("error", () => {});
    if (this.#early) {
      if (this.#early.length < this.#limits.newcomers) this.#early.push([socket, endpoint]);
      else socket.destroy();
      return;
    }
    const key = keyOf(socket);
    if (!this.#makeRoom() || socket.destroyed || socket.remotePort === undefined) return void socket.destroy();
    const connection = new Connection(socket, endpoint, this.#authorities, this.#limits.firstRequestMs);
    this.#open.get(key)?.destroy();
    this.#open.set(key, connection);
    this.#newcomers.add(connection);
    void connection.closed.then(() => {
      if (this.#open.get(key) === connection) this.#open.delete(key);
      this.#newcomers.delete(connection);
    });
    this.#server.emit("connection", socket);
  }

  /** Ends the connections of one node, or of all. */
  async stop(node?: ServedNode): Promise<void> {
    for (const [socket, endpoint] of this.#early ?? []) if (!node || endpoint.node === node) socket.destroy();
    const ending = [...this.#open.values()].filter((connection) => !node || connection.node === node);
    for (const connection of ending) connection.stop();
    await Promise.all(ending.map(({ closed }) => closed));
  }

  #makeRoom(): boolean {
    const { connections, newcomers } = this.#limits;
    const full = this.#open.size >= connections;
    const [oldest] = this.#newcomers;
    if (oldest && (full || this.#newcomers.size >= newcomers)) {
      this.#newcomers.delete(oldest);
      oldest.destroy();
      return true;
    }
    if (full && !this.#full) this.#log.warn({ connections }, "kubelet ports are at their limit, and refuse callers");
    this.#full = full;
    return !full;
  }

  #begin({ socket }: IncomingMessage, kind: "request" | "upgrade"): Connection | undefined {
    const connection = this.#open.get(keyOf(socket));
    // What a CA vouched for ends with it. Clients make a new connection when a kept one is dropped.
    if (!connection?.authorities.every((authority) => this.#authorities.includes(authority))) {
      socket.destroy();
      return undefined;
    }
    this.#newcomers.delete(connection);
    return connection.beginCall(kind) ? connection : undefined;
  }
}

/** The same for a TCP socket and the TLS socket on it, between which Node.js shows no link. */
function keyOf({ localAddress, localPort, remoteAddress, remotePort }: Socket): string {
  return `${localAddress} ${localPort} ${remoteAddress} ${remotePort}`;
}
