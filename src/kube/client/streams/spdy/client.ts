import type { Duplex } from "node:stream";
import { Channel } from "../channel.ts";
import { InputGate } from "../input-gate.ts";
import { FrameParser, type SpdyEvent } from "./frame-parser.ts";
import { controlFrame, dataHeader, frameTypes, writeData } from "./frames.ts";
import { headerBlock } from "./header-blocks.ts";

/** The client's side of a SPDY/3.1 connection to an API server. A channel's `input` is what the server sends. */
export class SpdyClient {
  /** Resolves when the connection has ended, for whatever reason. What had arrived can still be read. */
  readonly closed: Promise<void>;
  readonly #socket: Duplex;
  readonly #gate: InputGate;
  readonly #streams = new Map<number, { channel: Channel; accepted(): void }>();
  #nextId = 1;

  constructor(socket: Duplex) {
    this.#socket = socket;
    this.#gate = new InputGate({
      pause: () => socket.pause(),
      resume: () => socket.resume(),
      probe: () => socket.writableLength === 0 && this.#write(controlFrame(frameTypes.settings, [0])),
    });
    const parser = new FrameParser((event) => this.#handle(event), "client");
    socket.on("data", (chunk: Buffer) => {
      try {
        parser.push(chunk);
      } catch {
        socket.destroy();
      }
    });
    // Proxies end a connection that is idle.
    const keepAlive = setInterval(() => this.#write(controlFrame(frameTypes.settings, [0])), 15_000);
    this.closed = new Promise((resolve) => {
      socket.once("end", () => socket.destroy());
      socket.once("close", () => {
        clearInterval(keepAlive);
        for (const { channel } of this.#streams.values()) channel.reset();
        resolve();
      });
    });
  }

  /** Resolves once the server has taken the stream: it drops data that comes before that. */
  open(headers: Record<string, string>): Promise<Channel> {
    const id = this.#nextId;
    this.#nextId += 2;
    const channel = new Channel(
      {
        send: (chunks, done) => writeData(this.#socket, id, chunks, done),
        end: () => this.#write(dataHeader(id, 0, true)),
        closed: () => this.#streams.delete(id),
      },
      this.#gate,
    );
    return new Promise((resolve, reject) => {
      this.#streams.set(id, { channel, accepted: () => resolve(channel) });
      void this.closed.then(() => reject(new Error("the connection was closed before its streams were open")));
      // Two bytes for its priority and slot come before the headers.
      const block = Buffer.concat([Buffer.alloc(2), headerBlock(headers, id === 1)]);
      this.#write(controlFrame(frameTypes.synStream, [id, 0], block));
    });
  }

  destroy(): void {
    this.#socket.destroy();
    for (const { channel } of this.#streams.values()) channel.close();
  }

  #handle(event: SpdyEvent): void {
    const stream = this.#streams.get(event.id);
    if (event.kind === "reply") stream?.accepted();
    else if (event.kind === "data") stream?.channel.receive(event.data);
    else if (event.kind === "end") stream?.channel.endInput();
    else if (event.kind === "reset") stream?.channel.reset();
    else if (event.kind === "ping" && event.id % 2 === 0) this.#write(controlFrame(frameTypes.ping, [event.id]));
  }

  #write(frame: Buffer): void {
    if (this.#socket.writable) this.#socket.write(frame);
  }
}
