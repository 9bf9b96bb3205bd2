import type { Duplex, Readable, Writable } from "node:stream";
import type { Pod } from "../kube/types.ts";
import type { NodeUsage } from "./stats.ts";

/**
 * What `kubectl logs`, `exec`, `attach`, `port-forward` and `top` need; each is optional. The caller is authorized and
 * the container exists in the pod. The text of a throw reaches the user. The signal aborts when the caller has gone.
 */
export interface PodStreams {
  /** The log's bytes with the options applied; `selectLogLines` does that for a backend that has lines and times. */
  logs?(pod: Pod, container: string, options: LogOptions): AsyncIterable<Uint8Array | string>;
  /** Resolves to the exit code once all output is written. Throw if the backend is lost: never guess 0. */
  exec?(pod: Pod, container: string, command: string[], streams: Streams): Promise<number>;
  /** Resolves when the container has ended or the caller has gone. */
  attach?(pod: Pod, container: string, streams: Streams): Promise<void>;
  /** Opens a connection to a port of the pod. It should allow half-close. To fail later as a refused dial does, end it with an error named `PortForwardError`. */
  portForward?(pod: Pod, port: number, signal: AbortSignal): Promise<Duplex>;
  /**
   * Measures a node and its pods, for `kubectl top` and autoscalers. Called for each scrape, with a few seconds to
   * answer; scrapes that overlap share one call. farlet derives rates and the pods' totals.
   */
  stats?(node: string, pods: readonly Pod[], signal: AbortSignal): Promise<NodeUsage>;
}

/** farlet itself cuts the log at `limitBytes`. */
export interface LogOptions {
  follow: boolean;
  /** Asks for the run before the latest one that was started. */
  previous: boolean;
  timestamps: boolean;
  /** 0 asks for none of the lines so far. */
  tailLines: number | undefined;
  since: Date | undefined;
  signal: AbortSignal;
}

/** A stream that the caller did not ask for is undefined. Honour back-pressure; farlet ends the outputs. */
export interface Streams {
  stdin: Readable | undefined;
  stdout: Writable | undefined;
  stderr: Writable | undefined;
  /** Set when the caller asks for a terminal: its size, each time that it changes. There is no `stderr` then. */
  terminal: AsyncIterable<TerminalSize> | undefined;
  signal: AbortSignal;
}

export interface TerminalSize {
  width: number;
  height: number;
}
