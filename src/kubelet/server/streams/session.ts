import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import type { Channel } from "../../../kube/client/streams/channel.ts";
import type { Logger } from "../../../telemetry/log.ts";
import type { Outcome } from "./outcome.ts";

/** A request that asks to switch protocols, and the bytes that came after it. */
export interface Upgrade {
  request: IncomingMessage;
  socket: Duplex;
  head: Buffer;
  log: Logger;
}

export type ChannelName = "stdin" | "stdout" | "stderr" | "resize";

/** How long a caller may take to open its streams. */
export const openingDeadlineMs = 30_000;

/** How long a caller may take to read the last output. Closing sooner would reset the connection and lose it. */
export const lingerMs = 3_600_000;

export interface CommandSession {
  /** Those that were asked for. */
  channels: Partial<Record<ChannelName, Channel>>;
  /** Aborts when the caller has gone. */
  gone: AbortSignal;
  /** Tells the caller the outcome and closes. Output that has not been flushed is dropped. */
  finish(outcome: Outcome): void;
}

/** One connection to a port of a pod. */
export interface Forward {
  port: number;
  data: Channel;
  error: Channel;
  /** Whether the caller can be told that the pod has stopped sending, and go on sending itself. */
  halfClose: boolean;
}

export interface ForwardSession {
  destroy(): void;
}

/**
 * SPDY or WebSocket. A method throws an `HttpError` before it has switched protocols, and gives undefined if the
 * connection ended before it was ready.
 */
export interface Transport {
  openCommand(upgrade: Upgrade, wanted: ChannelName[]): Promise<CommandSession | undefined>;
  /** `serve` never rejects, and has closed both channels when it resolves. */
  openForward(
    upgrade: Upgrade,
    query: URLSearchParams,
    serve: (forward: Forward) => Promise<void>,
  ): Promise<ForwardSession | undefined>;
}

/** The values of a header that may be repeated or hold a list. */
export function headerValues({ headers }: IncomingMessage, name: string): string[] {
  const values = [headers[name] ?? []].flat().flatMap((value) => value.split(","));
  return values.map((value) => value.trim()).filter((value) => value !== "");
}

export function parsePort(text: string | undefined): number | undefined {
  const port = /^\d{1,5}$/.test(text ?? "") ? Number(text) : 0;
  return port >= 1 && port <= 65_535 ? port : undefined;
}
