import type { Socket } from "node:net";
import type { ServedNode } from "./served-node.ts";
import type { StatsCollector } from "./stats/stats-collector.ts";

/** How long a stream has, when its node stops, to tell the caller so. */
const stopGraceMs = 2_000;

/** Requests that may wait behind one another. Kubernetes's clients send one at a time. */
const maxPipelined = 8;

/** What is behind one port. */
export interface Endpoint {
  node: ServedNode;
  stats: StatsCollector;
}

/** A caller's TCP connection. It has a deadline only while no call is under way. */
export class Connection {
  readonly node: ServedNode;
  readonly stats: StatsCollector;
  /** The client CAs that its handshake was checked against. */
  readonly authorities: readonly string[];
  readonly closed: Promise<void>;
  readonly #socket: Socket;
  readonly #stopping = new AbortController();
  #deadline: NodeJS.Timeout | undefined;
  #calls = 0;
  #upgraded = false;

  constructor(socket: Socket, { node, stats }: Endpoint, authorities: readonly string[], firstRequestMs: number) {
    this.node = node;
    this.stats = stats;
    this.authorities = authorities;
    this.#socket = socket;
    this.#expireIn(firstRequestMs);
    this.closed = new Promise((resolve) => {
      socket.once("close", () => {
        clearTimeout(this.#deadline);
        resolve();
      });
    });
  }

  get stopping(): AbortSignal {
    return this.#stopping.signal;
  }

  /** Tells whether the call may go on. If not, the connection has been ended. */
  beginCall(kind: "request" | "upgrade"): boolean {
    if (this.#calls >= maxPipelined) {
      this.destroy();
      return false;
    }
    clearTimeout(this.#deadline);
    this.#calls++;
    this.#upgraded = kind === "upgrade";
    return true;
  }

  endCall(idleMs: number): void {
    if (--this.#calls === 0) this.#expireIn(idleMs);
  }

  stop(): void {
    if (!this.#upgraded) return this.destroy();
    this.#stopping.abort(new Error(`farlet has stopped serving node ${this.node.name}`));
    this.#expireIn(stopGraceMs);
  }

  destroy(): void {
    this.#socket.destroy();
  }

  #expireIn(ms: number): void {
    clearTimeout(this.#deadline);
    if (!this.#socket.destroyed) this.#deadline = setTimeout(() => this.destroy(), ms);
  }
}
