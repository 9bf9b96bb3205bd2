/** The channel to a supervisor. A connection carries one request, then frames both ways. */

import type { Duplex, Readable, Writable } from "node:stream";
import { onAbort } from "../../async/abort.ts";
import type { LogOptions, PodEvent, TerminalSize, Usage } from "../../sdk/provider.ts";
import type { Eviction } from "./eviction.ts";
import type { SupervisorStatus } from "./pod-folder.ts";

export interface StreamRequest {
  container: string;
  stdin: boolean;
  stdout: boolean;
  stderr: boolean;
  tty: boolean;
}

export interface LogRequest extends Pick<LogOptions, "follow" | "timestamps" | "tailLines"> {
  container: string;
  instance: number;
  sinceMs: number | undefined;
}

export type Request =
  | { type: "watch" }
  | { type: "stats" }
  | { type: "portForward"; port: number }
  | { type: "apiCall" }
  | ({ type: "logs" } & LogRequest)
  | ({ type: "exec"; command: string[] } & StreamRequest)
  | ({ type: "attach" } & StreamRequest);

export type Message =
  | (Request & { version: number })
  | { type: "reload" }
  | { type: "stop"; gracePeriodSeconds: number }
  | { type: "evict"; eviction: Eviction }
  | { type: "apiCallWaits" }
  | { type: "opened" }
  | { type: "stdinEnd" }
  | { type: "resize"; size: TerminalSize }
  | { type: "status"; status: SupervisorStatus }
  | { type: "event"; event: PodEvent }
  | { type: "usage"; containers: Record<string, Usage> }
  | { type: "exit"; code: number }
  | { type: "error"; message: string }
  | { type: "ping" };

/** A frame is this byte, the payload's length as a big-endian u32, and the payload. */
const kinds = ["message", "stdin", "stdout", "stderr"] as const;
export type DataKind = Exclude<(typeof kinds)[number], "message">;

const headerBytes = 5;
const maxMessageBytes = 8 * 1024 * 1024;

export interface Receiver {
  message(message: Message): void;
  /** Where data of this kind goes. Reading pauses while that is full; without one the data is dropped. */
  sink?(kind: DataKind): Writable | undefined;
  /** In place of a sink, for a receiver that pauses the channel itself. */
  data?(chunk: Buffer): void;
}

export class Channel {
  /** Resolves when the connection has ended, for whatever reason. */
  readonly closed: Promise<void>;
  receiver: Receiver;
  readonly #socket: Duplex;
  #header: Buffer = Buffer.alloc(0);
  #frame: { kind: (typeof kinds)[number]; missing: number; parts: Buffer[] } | undefined;
  #waitingFor: Writable | undefined;

  constructor(socket: Duplex, receiver: Receiver) {
    this.#socket = socket;
    this.receiver = receiver;
    this.closed = new Promise((resolve) => socket.once("close", resolve));
    socket.on("error", () => {});
    socket.on("end", () => socket.end());
    socket.on("data", (chunk: Buffer) => {
      try {
        this.#read(chunk);
      } catch {
        socket.destroy();
      }
    });
  }

  /** Whether the peer has stopped taking what is sent. */
  get isCongested(): boolean {
    return this.#socket.writableLength > 1024 * 1024;
  }

  send(message: Message): void {
    this.write("message", Buffer.from(JSON.stringify(message)));
  }

  /** Gives false when the caller should wait for `drained`. */
  write(kind: (typeof kinds)[number], payload: Buffer): boolean {
    const socket = this.#socket;
    if (!socket.writable) return true;
    const header = Buffer.allocUnsafe(headerBytes);
    header.writeUInt32BE(payload.length, header.writeUInt8(kinds.indexOf(kind)));
    socket.cork();
    socket.write(header);
    const hasRoom = socket.write(payload);
    socket.uncork();
    return hasRoom;
  }

  /** Calls back once there is room again, or the connection is gone. */
  drained(callback: () => void): void {
    whenWritable(this.#socket, callback);
  }

  /** Sends what `source` gives, at the pace of the peer. */
  forward(kind: DataKind, source: Readable): void {
    source.on("data", (chunk: Buffer) => {
      if (this.write(kind, chunk)) return;
      source.pause();
      this.drained(() => source.resume());
    });
  }

  /** Holds back further frames, while a receiver is being set up. */
  pause(): void {
    this.#socket.pause();
  }

  resume(): void {
    this.#socket.resume();
  }

  end(): void {
    this.#socket.end();
  }

  destroy(): void {
    this.#socket.destroy();
  }

  endWith(signal: AbortSignal): void {
    if (signal.aborted) this.destroy();
    void this.closed.then(onAbort(signal, () => this.destroy()));
  }

  #read(chunk: Buffer): void {
    let rest = chunk;
    while (rest.length > 0) {
      if (this.#socket.isPaused()) return this.#socket.unshift(rest);
      if (!this.#frame) {
        const needed = headerBytes - this.#header.length;
        this.#header = Buffer.concat([this.#header, rest.subarray(0, needed)]);
        rest = rest.subarray(needed);
        if (this.#header.length < headerBytes) return;
        const kind = kinds[this.#header.readUInt8()];
        const missing = this.#header.readUInt32BE(1);
        if (!kind || (kind === "message" && missing > maxMessageBytes)) throw new Error("malformed frame");
        this.#header = Buffer.alloc(0);
        this.#frame = { kind, missing, parts: [] };
      }
      const frame = this.#frame;
      const part = rest.subarray(0, frame.missing);
      rest = rest.subarray(part.length);
      frame.missing -= part.length;
      if (frame.missing === 0) this.#frame = undefined;
      if (frame.kind !== "message") this.#deliver(frame.kind, part);
      else if (frame.parts.push(part) && frame.missing === 0) {
        this.receiver.message(JSON.parse(Buffer.concat(frame.parts).toString()) as Message);
      }
    }
  }

  #deliver(kind: DataKind, data: Buffer): void {
    this.receiver.data?.(data);
    const sink = this.receiver.sink?.(kind);
    if (!sink?.writable || sink.write(data) || this.#waitingFor) return;
    this.#waitingFor = sink;
    this.#socket.pause();
    whenWritable(sink, () => {
      this.#waitingFor = undefined;
      this.#socket.resume();
    });
  }
}

function whenWritable(stream: Writable, callback: () => void): void {
  if (stream.destroyed) return callback();
  const ready = (): void => {
    stream.off("drain", ready).off("close", ready).off("finish", ready);
    callback();
  };
  stream.on("drain", ready).on("close", ready).on("finish", ready);
}
