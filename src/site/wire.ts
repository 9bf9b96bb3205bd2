/**
 * farlet and a site's process speak HTTP/2 over that process's standard input and output, which gives them many streams
 * at once, flow control and cancellation. Each line of its standard error is a `LogLine` in JSON.
 *
 * - `/call`: the request is a `Call` and the response an `Answer`, both as `v8.serialize` writes them.
 * - `/log`: the header `log` has a `LogRequest`, and the response is the log. The request ends when nothing writes to the
 *   log any more. The trailer `failure` is empty if the log is whole.
 * - `/cancel`: the site resets the stream whose id is in the header `stream`. farlet resets none, since Node.js ends the
 *   session of a client that has reset a thousand in a short time.
 */

import {
  type ClientHttp2Session,
  type ClientHttp2Stream,
  connect,
  constants,
  createServer,
  type Http2Server,
  type IncomingHttpHeaders,
  type ServerHttp2Stream,
} from "node:http2";
import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import { ignoringErrors } from "../data/errors.ts";
import { isMap } from "../data/is-map.ts";
import { parseJson } from "../data/parse-json.ts";
import type { LogOptions } from "../sdk/provider.ts";
import type { Logger } from "../telemetry/log.ts";

export type Answer = { value: unknown } | { error: { message: string; code?: string; errno?: number } };

export type LogRequest = [folder: string, instance: number, options: Omit<LogOptions, "previous" | "signal">];

export type LogLine = [level: Exclude<keyof Logger, "child">, fields: Record<string, unknown>, message: string];

/** Both ends are ours, so neither limits the other's memory, in megabytes. The windows keep a long link busy. */
const sessionOptions = { maxSessionMemory: 4096, settings: { initialWindowSize: 2 ** 20 } };
const sessionWindow = 2 ** 30;

/** It must be a real socket: over any other stream, Node.js fails an assertion when the peer dies during a write. */
export function sessionOn(socket: Socket): ClientHttp2Session {
  const session = connect("http://site", { ...sessionOptions, createConnection: () => socket });
  return session.once("connect", () => ignoringErrors(() => session.setLocalWindowSize(sessionWindow)));
}

export function cancel(stream: ClientHttp2Stream): void {
  const [session, headers] = [stream.session as ClientHttp2Session, { ":path": "/cancel", stream: stream.resume().id }];
  ignoringErrors(() => session.request(headers).resume())?.on("error", () => {});
}

/** Gives false for a line that is no `LogLine`. */
export function passOn(line: string, log: Logger): boolean {
  const told = parseJson(line);
  if (!Array.isArray(told)) return false;
  const [level, fields, message] = told as LogLine;
  if (!["debug", "info", "warn", "error"].includes(level) || !isMap(fields) || typeof message !== "string")
    return false;
  log[level](fields, message);
  return true;
}

/** Serves farlet from the next turn of the event loop on, and ends this process with its standard input. */
export function serveFarlet(
  answer: (stream: ServerHttp2Stream, headers: IncomingHttpHeaders, signal: AbortSignal) => Promise<void>,
): Http2Server {
  const open = new Map<unknown, AbortController>();
  const server = createServer(sessionOptions).on("stream", (stream, headers) => {
    const [id, closed] = [String(stream.id), new AbortController()];
    open.set(id, closed);
    closed.signal.addEventListener("abort", () => open.delete(id) && stream.close(constants.NGHTTP2_CANCEL));
    stream.on("error", () => {}).once("close", () => closed.abort());
    if (headers[":path"] !== "/cancel")
      return void answer(stream, headers, closed.signal).catch(() => stream.destroy());
    open.get(headers["stream"])?.abort();
    stream.resume().respond({}, { endStream: true });
  });
  server.on("session", (session) => session.setLocalWindowSize(sessionWindow));
  setImmediate(() => server.emit("connection", Duplex.from({ readable: process.stdin, writable: process.stdout })));
  process.stdin.once("close", () => process.exit());
  return server;
}
