import type { Duplex } from "node:stream";
import { messageOf } from "../../../../data/errors.ts";
import { Channel } from "../../../../kube/client/streams/channel.ts";
import { InputGate } from "../../../../kube/client/streams/input-gate.ts";
import { ProtocolError } from "../../../../kube/client/streams/protocol-error.ts";
import { FrameParser, type SpdyEvent } from "../../../../kube/client/streams/spdy/frame-parser.ts";
import { controlFrame, dataHeader, frameTypes, writeData } from "../../../../kube/client/streams/spdy/frames.ts";
import { headerBlock } from "../../../../kube/client/streams/spdy/header-blocks.ts";
import { lingerMs, type Upgrade } from "../session.ts";

/** A stream is refused unless the handler calls `accept` before it returns. */
export type StreamHandler = (stream: {
  id: number;
  headers: Map<string, string>;
  accept(this: void, onReset?: () => void): Channel;
}) => void;

/** A forwarded connection takes two. */
export const maxStreams = 1024;

/** Control frames cannot wait for back-pressure, so a caller that asks and never reads is cut off. */
export const maxPendingReplies = 4096;

const refusedStream = 3;
/** A server's pings are even. */
const closingPing = 2;

/** The server's side of a SPDY/3.1 connection, as Kubernetes speaks it: the client opens every stream. */
export class SpdyConnection {
  readonly #socket: Duplex;
  readonly #onStream: StreamHandler;
  readonly #gate: InputGate;
  readonly #parser = new FrameParser((event) => this.#handle(event));
  readonly #streams = new Map<number, { channel: Channel; onReset?: () => void }>();
  readonly #gone = new AbortController();
  #lastId = 0;
  #replied = false;
  #pendingReplies = 0;
  #linger: NodeJS.Timeout | undefined;

  /** Calls `onStream` no sooner than the next tick. */
  constructor({ socket, head, log }: Upgrade, onStream: StreamHandler) {
    this.#socket = socket;
    this.#onStream = onStream;
    this.#gate = new InputGate({
      pause: () => socket.pause(),
      resume: () => socket.resume(),
      // Not a PING: a Go client would block on its answer behind the unread input, and stop reading output.
      probe: () => socket.writableLength === 0 && this.#control(controlFrame(frameTypes.settings, [0])),
    });
    if (head.length > 0) socket.unshift(head);
    socket.on("data", (chunk: Buffer) => {
      try {
        this.#parser.push(chunk);
      } catch (error) {
        log.warn({ error: messageOf(error) }, "ended a SPDY connection that broke the protocol");
        this.destroy(error);
      }
    });
    for (const event of ["end", "close", "error"]) socket.on(event, () => this.destroy());
  }

  get gone(): AbortSignal {
    return this.#gone.signal;
  }

  /**
   * Ends every stream, and the connection once the caller has answered a ping. The API server closes both sides when
   * one ends, which would cost a slow caller the output that it has not read.
   */
  close(): void {
    if (this.#linger || this.gone.aborted) return;
    this.#linger = setTimeout(() => this.destroy(), lingerMs);
    for (const { channel } of this.#streams.values()) channel.close();
    this.#control(controlFrame(frameTypes.ping, [closingPing]));
  }

  destroy(reason: unknown = new Error("the caller has gone")): void {
    if (this.gone.aborted) return;
    clearTimeout(this.#linger);
    this.#socket.destroy();
    this.#gone.abort(reason);
    for (const { channel } of this.#streams.values()) channel.close();
  }

  #handle(event: SpdyEvent): void {
    if (this.gone.aborted) return;
    const { id } = event;
    // Frames for a stream that is closed here may have been on their way.
    const stream = this.#streams.get(id);
    switch (event.kind) {
      case "open":
        return this.#open(id, event.headers);
      case "reply":
        return;
      case "data":
        return stream?.channel.receive(event.data);
      case "end":
        return stream?.channel.endInput();
      case "reset":
        stream?.onReset?.();
        return stream?.channel.reset();
      case "ping":
        if (id % 2 === 1) this.#control(controlFrame(frameTypes.ping, [id]));
        else if (this.#linger) this.#socket.end();
    }
  }

  #open(id: number, headers: Map<string, string>): void {
    if (id % 2 === 0 || id <= this.#lastId)
      throw new ProtocolError(`stream ${id} cannot follow stream ${this.#lastId}`);
    this.#lastId = id;
    let accepted = false;
    const accept = (onReset?: () => void): Channel => {
      accepted = true;
      const channel = new Channel(
        {
          send: (chunks, done) => writeData(this.#socket, id, chunks, done),
          end: () => this.#control(dataHeader(id, 0, true)),
          closed: () => this.#streams.delete(id),
        },
        this.#gate,
      );
      this.#streams.set(id, { channel, onReset });
      this.#control(controlFrame(frameTypes.synReply, [id], headerBlock({}, !this.#replied)));
      this.#replied = true;
      return channel;
    };
    if (!this.#linger && this.#streams.size < maxStreams) this.#onStream({ id, headers, accept });
    if (!accepted) this.#control(controlFrame(frameTypes.rstStream, [id, refusedStream]));
  }

  #control(frame: Buffer): void {
    if (!this.#socket.writable) return;
    if (++this.#pendingReplies > maxPendingReplies)
      return this.destroy(new ProtocolError("the caller reads no replies"));
    this.#socket.write(frame, () => this.#pendingReplies--);
  }
}
