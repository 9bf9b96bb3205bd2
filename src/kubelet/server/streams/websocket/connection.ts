import type { WebSocket } from "ws";
import { messageOf } from "../../../../data/errors.ts";
import { Channel } from "../../../../kube/client/streams/channel.ts";
import { InputGate } from "../../../../kube/client/streams/input-gate.ts";
import type { Logger } from "../../../../telemetry/log.ts";
import { decodeMessage, encodeMessage } from "./messages.ts";

/** Kubernetes's numbered channels on one WebSocket. */
export class WebSocketConnection {
  readonly #socket: WebSocket;
  readonly #gate: InputGate;
  readonly #channels = new Map<number, Channel>();
  readonly #gone = new AbortController();

  /** Open the channels in the same tick: a message for any other is dropped. */
  constructor(socket: WebSocket, log: Logger) {
    this.#socket = socket;
    this.#gate = new InputGate({
      pause: () => socket.pause(),
      resume: () => socket.resume(),
      // A pong that nobody asked for needs no answer.
      probe: () => socket.bufferedAmount === 0 && socket.pong(),
    });
    const fail = (error: unknown): void => {
      log.warn({ error: messageOf(error) }, "ended a WebSocket that broke the protocol");
      this.destroy(error);
    };
    socket.on("message", (message: Buffer) => {
      try {
        this.#receive(message);
      } catch (error) {
        fail(error);
      }
    });
    this.#answerPings();
    socket.on("error", fail);
    socket.on("close", () => this.destroy());
  }

  get protocol(): string {
    return this.#socket.protocol;
  }

  get gone(): AbortSignal {
    return this.#gone.signal;
  }

  /** `greeting` is sent as a message of its own, even if it is empty. */
  open(number: number, greeting?: Buffer): Channel {
    const send = (chunks: Buffer[], done?: (error?: Error) => void): void =>
      chunks.forEach((chunk, index) =>
        this.#socket.send(encodeMessage(number, chunk, this.protocol), index === chunks.length - 1 ? done : undefined),
      );
    const channel = new Channel({ send, end: () => {}, closed: () => this.#channels.delete(number) }, this.#gate);
    this.#channels.set(number, channel);
    if (greeting) send([greeting]);
    return channel;
  }

  /** The connection ends once the caller has read everything and answered the close. */
  close(): void {
    for (const channel of this.#channels.values()) channel.close();
    this.#socket.close(1000);
  }

  destroy(reason: unknown = new Error("the caller has gone")): void {
    if (this.gone.aborted) return;
    this.#socket.terminate();
    this.#gone.abort(reason);
    for (const channel of this.#channels.values()) channel.close();
  }

  #receive(bytes: Buffer): void {
    const message = decodeMessage(bytes, this.protocol);
    if (!message) return;
    const channel = this.#channels.get(message.channel);
    if (message.kind === "data") channel?.receive(message.data);
    else channel?.endInput();
  }

  /** While an answer waits to go out, only the newest ping is kept, so a caller that never reads costs no memory. */
  #answerPings(): void {
    let answering = false;
    let newest: Buffer | undefined;
    const answer = (): void => {
      const data = newest;
      newest = undefined;
      answering = data !== undefined;
      if (data) this.#socket.pong(data, false, answer);
    };
    this.#socket.on("ping", (data) => {
      newest = data;
      if (!answering) answer();
    });
  }
}
