import { randomBytes } from "node:crypto";
import { createServer, type IncomingMessage, type Server } from "node:http";
import { connect, type ClientHttp2Session, type ClientHttp2Stream } from "node:http2";
import type { Socket } from "node:net";
import { grouped } from "../data/grouped.ts";
import { close, listen } from "../host/listen.ts";
import {
  keepSession,
  messageHeader,
  relayProtocol,
  sessionOptions,
  splice,
  type Heartbeat,
  type Message,
} from "./protocol.ts";

/** Anybody may open a session. A farlet's stays without a port only while it has no node. */
export const mostIdleSessions = 256;
const mostConnections = 4096;
/** Of one session. farlet has a lower limit, at which it ends the callers that say nothing. */
const mostCallers = 10_000;
const requestMs = 10_000;

/** A farlet's connection, or a stranger's: it gets nothing until an object has its id. */
export class Session {
  readonly id = randomBytes(16).toString("hex");
  readonly peer: string | undefined;
  readonly ended: Promise<string>;
  /** Those whose calls it gets. */
  readonly owners = new Set<string>();
  readonly #socket: Socket;
  readonly #client: ClientHttp2Session;
  #callers = 0;

  constructor(socket: Socket, heartbeat: Heartbeat) {
    this.peer = socket.remoteAddress;
    this.#socket = socket;
    this.#client = connect("http://farlet", { ...sessionOptions, createConnection: () => socket });
    this.ended = keepSession(this.#client, socket, heartbeat);
  }

  tell(message: Message): void {
    this.#request(message)?.resume().end();
  }

  carry(owner: string, caller: Socket): void {
    const stream = this.#callers < mostCallers && this.#request({ type: "call", owner });
    if (!stream) return void caller.destroy();
    this.#callers++;
    stream.once("close", () => this.#callers--);
    splice(stream, caller);
  }

  end(): void {
    this.#client.destroy();
    this.#socket.destroy();
  }

  #request(message: Message): ClientHttp2Stream | undefined {
    if (this.#client.closed || this.#client.destroyed) return undefined;
    return this.#client.request({ ":method": "POST", [messageHeader]: JSON.stringify(message) }).on("error", () => {});
  }
}

/** The port that farlets call by way of the API server. */
export class Sessions {
  readonly #byId = new Map<string, Session>();
  readonly #server: Server;
  readonly #address: string;
  readonly #heartbeat: Heartbeat;
  readonly #onEnd: (session: Session, cause: string) => void;

  constructor(address: string, heartbeat: Heartbeat, onEnd: (session: Session, cause: string) => void) {
    this.#address = address;
    this.#heartbeat = heartbeat;
    this.#onEnd = onEnd;
    const limits = { headersTimeout: requestMs, requestTimeout: requestMs, connectionsCheckingInterval: 2000 };
    this.#server = createServer(limits, (_, response) =>
      response.writeHead(426, { connection: "close" }).end("this is farlet's relay\n"),
    );
    this.#server.maxConnections = mostConnections;
    this.#server.setTimeout(requestMs);
    this.#server.on("upgrade", (request, socket, head) => this.#open(request, socket as Socket, head));
  }

  listen(port: number): Promise<number> {
    return listen(this.#server, this.#address, port);
  }

  get(id: string | undefined): Session | undefined {
    return this.#byId.get(id ?? "");
  }

  close(): Promise<void> {
    for (const session of this.#byId.values()) session.end();
    return close(this.#server);
  }

  #open({ headers }: IncomingMessage, socket: Socket, head: Buffer): void {
    socket.on("error", () => {}).setTimeout(0);
    if (headers["x-stream-protocol-version"] !== relayProtocol || head.length > 0) {
      const text = `this relay speaks only ${relayProtocol}\n`;
      return void socket.end(`HTTP/1.1 400 Bad Request\r\nContent-Length: ${text.length}\r\n\r\n${text}`, () =>
        socket.destroy(),
      );
    }
    this.#makeRoom();
    socket.write(`HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: ${headers.upgrade}\r\n\r\n`);
    const session = new Session(socket, this.#heartbeat);
    this.#byId.set(session.id, session);
    session.tell({ type: "hello", session: session.id, address: this.#address });
    void session.ended.then((cause) => {
      this.#byId.delete(session.id);
      this.#onEnd(session, cause);
    });
  }

  /** Whoever has opened the most loses the oldest, so that a stranger does not push out the API server's. */
  #makeRoom(): void {
    const idle = [...this.#byId.values()].filter(({ owners }) => owners.size === 0);
    if (idle.length < mostIdleSessions) return;
    const [[oldest] = []] = [...grouped(idle, ({ peer = "" }) => [peer]).values()].sort((a, b) => b.length - a.length);
    this.#byId.delete(oldest?.id ?? "");
    oldest?.end();
  }
}
