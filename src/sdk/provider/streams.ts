import type { Duplex } from "node:stream";
import type { Pod } from "../../kube/api/types.ts";
import type { LogOptions } from "../../kube/client/pod-log.ts";
import type { Streams, TerminalSize } from "../../kube/client/streams/pod-streams.ts";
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

export type { LogOptions, Streams, TerminalSize };
