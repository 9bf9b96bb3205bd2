import { setMaxListeners } from "node:events";
import { childController } from "../../async/abort.ts";
import { withDeadline } from "../../async/time.ts";
import { Authenticator } from "./access/authenticator.ts";
import { Authorizer } from "./access/authorizer.ts";
import type { Reviewer } from "./access/review-cache.ts";
import { Connections, defaultLimits, type ConnectionLimits } from "./connections.ts";
import { Dispatcher } from "./dispatcher.ts";
import { Ports } from "./ports.ts";
import type { ServedNode } from "./served-node.ts";
import { StatsCollector } from "./stats/stats-collector.ts";
import { followTlsSettings, type TlsOptions } from "./tls-settings.ts";

/** For one review, with its retries. */
const reviewDeadlineMs = 10_000;

/** The signal closes the server. */
export interface KubeletServerOptions extends TlsOptions {
  limits?: Partial<ConnectionLimits>;
}

export interface KubeletPort {
  port: number;
  /** Fails the calls that are under way. The port stays remembered for the node's name. */
  close(): void;
}

/** The kubelet ports of all nodes: a plain listener for each, in front of one TLS and HTTP server. */
export class KubeletServer {
  /** Resolves once the ports have their first certificate and client CA. Until then their callers wait, but no node does. */
  readonly secured: Promise<void>;
  readonly #closing = new AbortController();
  readonly #ports: Ports;
  readonly #connections: Connections;
  readonly #now: () => number;
  #closed: Promise<void> | undefined;

  /** Throws if a configured file cannot be used. A client CA that the cluster does not give yet is no reason to. */
  static async create(options: KubeletServerOptions): Promise<KubeletServer> {
    options.signal.throwIfAborted();
    const server = new KubeletServer(options);
    options.signal.addEventListener("abort", () => void server.close(), { signal: server.#closing.signal });
    const { tlsCertFile, clientCAFile } = options.config;
    try {
      if (tlsCertFile ?? clientCAFile) await server.secured;
    } catch (error) {
      await server.close();
      throw error;
    }
    return server;
  }

  private constructor(options: KubeletServerOptions) {
    const { client, log, stateDir, config, address, limits, now = Date.now } = options;
    this.#now = now;
    const { signal } = this.#closing;
    // Every review that is under way follows it.
    setMaxListeners(0, signal);
    const ask: Reviewer = (kind, review) =>
      withDeadline(reviewDeadlineMs, signal, (deadline) => client.create(kind, review, { signal: deadline }));
    const dispatcher = new Dispatcher(new Authenticator(ask), new Authorizer(ask), log);
    this.#ports = new Ports({ stateDir, range: config.ports, host: config.listenAddress ?? address, log });
    this.#connections = new Connections(dispatcher, { ...defaultLimits, ...limits }, log);
    this.secured = followTlsSettings({ ...options, signal }, (tls) => this.#connections.useTls(tls)).then(() =>
      this.#connections.open(),
    );
  }

  /** Serves a node, on the port that it had before if that is free. */
  async listen(node: ServedNode): Promise<KubeletPort> {
    const served = childController(this.#closing.signal);
    const endpoint = { node, stats: new StatsCollector(node, this.#now(), served.signal) };
    const listener = await this.#ports
      .listen(node.name, (socket) => this.#connections.accept(socket, endpoint))
      .catch((error: unknown) => {
        served.abort(error);
        throw error;
      });
    return {
      port: listener.port,
      close: () => {
        if (listener.close()) void this.#connections.stop(node);
        served.abort(new Error(`farlet has stopped serving node ${node.name}`));
      },
    };
  }

  /** Resolves once every connection has ended. An exec that is under way is told that it failed. */
  close(): Promise<void> {
    if (!this.#closed) {
      this.#ports.close();
      this.#closed = this.#connections.stop();
      this.#closing.abort(new Error("farlet is stopping"));
    }
    return this.#closed;
  }
}
