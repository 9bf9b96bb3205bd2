import { Readable, Writable } from "node:stream";
import type { InputGate } from "./input-gate.ts";

/** A channel's side of its connection. */
export interface Link {
  /** Calls `done` once the socket is done with the bytes, which are not copied. */
  send(chunks: Buffer[], done: (error?: Error | null) => void): void;
  /** Called at most once, after the last `send`. */
  end(): void;
  /** Called once: the connection can forget the channel. */
  closed(): void;
}

const highWaterMark = 128 * 1024;

/** The most that goes into one frame or message, since a caller reads each into memory whole. */
const maxPieceBytes = 64 * 1024;

/** One of the byte streams that share a connection. Each direction can end, or be destroyed, alone. */
export class Channel {
  readonly input: Readable;
  readonly output: Writable;
  readonly #link: Link;
  readonly #gate: InputGate;
  readonly #closed = new AbortController();
  #inputEnded = false;
  #outputEnded = false;

  constructor(link: Link, gate: InputGate) {
    this.#link = link;
    this.#gate = gate;
    this.input = new Readable({
      highWaterMark,
      read: () => gate.release(this),
      destroy: (error, done) => {
        gate.release(this);
        done(error);
      },
    });
    this.output = new Writable({
      highWaterMark,
      writev: (writes, done) => {
        const chunks = pieces(writes.map(({ chunk }) => chunk as Buffer));
        if (chunks.length > 0) link.send(chunks, done);
        else done();
      },
      final: (done) => {
        this.#endOutput();
        done();
      },
    });
    // Neither a lost caller nor a backend that writes too late may end the process.
    this.input.on("error", () => {});
    this.output.on("error", () => {});
  }

  get closed(): AbortSignal {
    return this.#closed.signal;
  }

  /** Takes bytes from the caller. They are dropped if nobody will read them. */
  receive(data: Buffer): void {
    if (this.#inputEnded || this.input.destroyed || data.length === 0) return;
    if (!this.input.push(data)) this.#gate.hold(this);
  }

  endInput(): void {
    if (this.#inputEnded) return;
    this.#inputEnded = true;
    this.input.push(null);
    // A stream that has ended asks for no more, so it would hold the gate for ever.
    this.#gate.release(this);
  }

  /** The caller sends no more and reads no more. What it has sent can still be read. */
  reset(): void {
    this.#outputEnded = true;
    this.endInput();
    this.output.destroy();
  }

  /** Ends both directions now, after sending `last`, and drops what is buffered. */
  close(last = ""): void {
    if (this.closed.aborted) return;
    if (last !== "" && !this.#outputEnded) this.#link.send(pieces([Buffer.from(last)]), () => {});
    this.#endOutput();
    this.input.destroy();
    this.output.destroy();
    this.#link.closed();
    this.#closed.abort();
  }

  #endOutput(): void {
    if (!this.#outputEnded) this.#link.end();
    this.#outputEnded = true;
  }
}

function pieces(chunks: Buffer[]): Buffer[] {
  const result: Buffer[] = [];
  for (const chunk of chunks) {
    for (let at = 0; at < chunk.length; at += maxPieceBytes) result.push(chunk.subarray(at, at + maxPieceBytes));
  }
  return result;
}
