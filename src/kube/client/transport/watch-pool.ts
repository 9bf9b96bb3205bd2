import { type ClientHttp2Session, connect, constants, type Settings } from "node:http2";
import type { Socket } from "node:net";
import type { SecureContext, TLSSocket } from "node:tls";
import type { Answer } from "./answer.ts";
import type { Call } from "./call.ts";
import type { Dialer } from "./dialer.ts";
import { exchange, type Message } from "./request-pool.ts";

/** Whatever the server allows, one lost connection should not take more watches than this with it. */
const maxStreams = 250;
/** How long to believe that the server speaks no HTTP/2. */
const http1MemoryMs = 60_000;

interface Session {
  http2: ClientHttp2Session;
  streams: number;
  limit: number;
}

/** Carries watches: many on each HTTP/2 session, or each on its own socket where the server speaks only HTTP/1.1. */
export class WatchPool {
  readonly tls: SecureContext;
  readonly #dialer: Dialer;
  readonly #origin: string;
  readonly #pingIntervalMs: number;
  readonly #sessions = new Set<Session>();
  #opening: Promise<void> | undefined;
  #http1Until = 0;

  constructor(dialer: Dialer, tls: SecureContext, options: { origin: string; pingIntervalMs: number }) {
    this.tls = tls;
    this.#dialer = dialer;
    this.#origin = options.origin;
    this.#pingIntervalMs = options.pingIntervalMs;
  }

  /** `message` is told whether PINGs will guard the link. */
  async open(message: (pinged: boolean) => Message, call: Call): Promise<Answer> {
    for (;;) {
      for (const session of this.#sessions) {
        const { http2, streams, limit } = session;
        if (streams < limit && !http2.closed && !http2.destroyed) return this.#openStream(session, message(true), call);
      }
      if (performance.now() < this.#http1Until) return this.#openSocket(message(false), call);
      await call.join((this.#opening ??= this.#addSession().finally(() => (this.#opening = undefined))));
    }
  }

  async #openSocket(message: Message, call: Call): Promise<Answer> {
    const dialing = this.#dialer.dial(this.tls, ["http/1.1"]);
    try {
      return await exchange(await call.join(dialing), message, call);
    } catch (error) {
      dialing.then((socket) => socket.destroy()).catch(() => undefined);
      throw error;
    }
  }

  #openStream(session: Session, { path, headers }: Message, call: Call): Promise<Answer> {
    return call.step((resolve, reject) => {
      const { host, ...rest } = headers;
      const stream = session.http2.request({ ...rest, ":authority": host, ":path": path });
      session.streams++;
      stream.on("response", (received) => resolve({ code: received[":status"] ?? 0, headers: received, body: stream }));
      stream.on("error", reject).on("close", () => {
        session.streams--;
        reject(new Error("the connection was closed"));
      });
      return () => stream.close(constants.NGHTTP2_CANCEL);
    });
  }

  async #addSession(): Promise<void> {
    const socket = await this.#dialer.dial(this.tls, ["h2", "http/1.1"]);
    if ((socket as TLSSocket).alpnProtocol !== "h2") {
      socket.destroy();
      this.#http1Until = performance.now() + http1MemoryMs;
      return;
    }
    const http2 = connect(this.#origin, {
      createConnection: () => socket,
      settings: { enablePush: false, initialWindowSize: 2 ** 20 },
      maxSessionMemory: 64,
    });
    const session: Session = { http2, streams: 0, limit: 0 };
    this.#guard(session, socket);
    await new Promise<void>((resolve, reject) => {
      http2.on("error", reject).on("close", () => reject(new Error("the connection was closed")));
      http2.on("remoteSettings", ({ maxConcurrentStreams = maxStreams }: Settings) => {
        session.limit = Math.min(maxStreams, maxConcurrentStreams);
        if (session.limit > 0) resolve();
        else http2.destroy(new Error("the server allows no HTTP/2 streams"));
      });
    });
    if (http2.closed || http2.destroyed) throw new Error("the connection was closed");
    http2.setLocalWindowSize(4 * 2 ** 20);
    this.#sessions.add(session);
  }

  /** Ends a session whose PING is unanswered when the next is due, or that is unused twice in a row. */
  #guard(session: Session, socket: Socket): void {
    const { http2 } = session;
    let answered = true;
    let wasUnused = false;
    const end = (cause: string): void => {
      http2.destroy(new Error(cause));
      // A dead link never lets the orderly close finish.
      socket.destroy();
    };
    const timer = setInterval(() => {
      if (!answered) return end(`the link is silent: no answer to a ping within ${this.#pingIntervalMs / 1000} s`);
      if (wasUnused && session.streams === 0) return end("the session is unused");
      wasUnused = session.streams === 0;
      if (http2.destroyed) return;
      // After a GOAWAY no PING can be sent, so the watches move to a session where one can.
      if (http2.closed) return end("the server is closing the connection");
      answered = false;
      http2.ping((error) => (answered = !error));
    }, this.#pingIntervalMs).unref();
    socket.once("close", () => {
      clearInterval(timer);
      this.#sessions.delete(session);
    });
  }
}
