import { Agent, type ClientRequestArgs, type OutgoingHttpHeaders, request } from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { SecureContext } from "node:tls";
import { errorCode } from "../../../data/errors.ts";
import type { Answer } from "./answer.ts";
import type { Call } from "./call.ts";
import type { Dialer } from "./dialer.ts";

/** Below the idle limits of the API server (90 s) and of common load balancers (60 s), so that we close first. */
const idleMs = 30_000;

/** A kept-alive socket was closed under a request, which the server has most likely, but not surely, never seen. */
export class StaleSocketError extends Error {
  override readonly name = "StaleSocketError";
}

export interface Message {
  method: string;
  path: string;
  headers: OutgoingHttpHeaders;
  body?: Buffer;
}

/** Sends one HTTP/1.1 request, over a socket of the agent or over the one given. With the code 101 the body is that socket. */
export function exchange(via: Agent | Socket, { method, path, headers, body }: Message, call: Call): Promise<Answer> {
  return call.step((resolve, reject) => {
    const sent = request(
      via instanceof Agent
        ? { method, path, headers, agent: via }
        : { method, path, headers, createConnection: () => via },
      (response) => resolve({ code: response.statusCode ?? 0, headers: response.headers, body: response }),
    );
    sent.on("error", (error) => {
      const stale = sent.reusedSocket && (errorCode(error) === "ECONNRESET" || errorCode(error) === "EPIPE");
      reject(stale ? new StaleSocketError("the connection was closed") : error);
    });
    if (headers.upgrade) {
      sent.on("upgrade", (response, upgraded, head) => {
        if (head.length > 0) upgraded.unshift(head);
        resolve({ code: 101, headers: response.headers, body: upgraded });
      });
    }
    sent.end(body);
    return () => sent.destroy();
  });
}

/** Kept-alive sockets that all show one client certificate. The dialer adds TLS, so a plain agent serves. */
export class RequestPool extends Agent {
  readonly tls: SecureContext;
  readonly #dialer: Dialer;
  /** By the wall clock, which also runs while the host sleeps. */
  #usedAt = Date.now();

  constructor(dialer: Dialer, tls: SecureContext) {
    super({ keepAlive: true, keepAliveMsecs: 15_000, timeout: idleMs });
    this.tls = tls;
    this.#dialer = dialer;
  }

  override createConnection(_: ClientRequestArgs, deliver?: (error: Error | null, socket: Duplex) => void): undefined {
    this.#dialer.dial(this.tls, ["http/1.1"]).then(
      (socket) => deliver?.(null, socket),
      (error: Error) => deliver?.(error, undefined as never),
    );
  }

  /** Call it before each request: after a pause of this process, no idle socket's timer or end has been seen yet. */
  freshened(): this {
    const now = Date.now();
    if (now - this.#usedAt > idleMs) this.dropIdle();
    this.#usedAt = now;
    return this;
  }

  /** When one socket proves dead its idle neighbours probably are too, and each would cost a request to find out. */
  dropIdle(): void {
    for (const socket of Object.values(this.freeSockets).flat()) socket?.destroy();
  }
}
