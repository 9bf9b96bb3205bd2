import { errorCode, messageOf } from "../../../data/errors.ts";
import type { Logger } from "../../../telemetry/log.ts";
import { NetworkError } from "../../api/errors.ts";
import type { Connection } from "../connection/types.ts";

const causes: Record<string, string> = {
  ECONNREFUSED: "connection refused",
  ECONNRESET: "the connection was closed",
  EPIPE: "the connection was closed",
  ETIMEDOUT: "the connection timed out",
  EHOSTUNREACH: "no route to the host",
  ENETUNREACH: "the network is unreachable",
  ENOTFOUND: "the host name does not resolve",
  EAI_AGAIN: "the host name could not be looked up",
  ERR_SSL_WRONG_VERSION_NUMBER: "TLS: the other side does not speak it",
};

function causeOf(error: unknown): string {
  const code = errorCode(error) ?? "";
  const text = (error as { reason?: unknown } | undefined)?.reason;
  const line = (typeof text === "string" ? text : messageOf(error)).trim().replace(/\s+/g, " ");
  return causes[code] ?? (/CERT|SSL|TLS|SIGNATURE|EPROTO/.test(code) ? `TLS: ${line}` : line);
}

/** Words network errors, and logs an outage once at its start and once at its end, however many calls it fails. */
export class Reachability {
  recoveredAt = -Infinity;
  readonly #log: Logger;
  readonly #server: string;
  readonly #route: string;
  #reachable = true;
  #answers = 0;

  constructor({ server, proxy }: Connection, log: Logger) {
    this.#log = log;
    this.#server = server.href.replace(/\/$/, "");
    this.#route = proxy ? `${this.#server} through the proxy ${proxy.protocol}//${proxy.host}` : this.#server;
  }

  get reachable(): boolean {
    return this.#reachable;
  }

  /** Goes up with each answer, so that a failed call can tell whether others fared better meanwhile. */
  get answers(): number {
    return this.#answers;
  }

  describe(error: unknown): NetworkError {
    if (error instanceof NetworkError) return error;
    return new NetworkError(`cannot reach the API server at ${this.#route}: ${causeOf(error)}`, { cause: error });
  }

  lost(error: NetworkError): void {
    if (this.#reachable) this.#log.warn({ server: this.#server }, error.message);
    this.#reachable = false;
  }

  answered(): void {
    if (!this.reachable) this.recoveredAt = performance.now();
    this.#answers++;
    if (!this.#reachable) this.#log.info({ server: this.#server }, "the API server is reachable again");
    this.#reachable = true;
  }
}
