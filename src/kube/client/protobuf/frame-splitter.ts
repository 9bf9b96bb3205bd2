import { BadAnswerError } from "../transport/bad-answer.ts";

const headerBytes = 4;

/** Cuts bytes into frames, each of which begins with its length, wherever the chunks end. */
export class FrameSplitter {
  readonly #maxBytes: number;
  readonly #onFrame: (frame: Buffer) => void;
  #pending: Buffer[] = [];
  #pendingBytes = 0;
  #neededBytes = headerBytes;

  constructor(maxBytes: number, onFrame: (frame: Buffer) => void) {
    this.#maxBytes = maxBytes;
    this.#onFrame = onFrame;
  }

  /** Whether a frame has begun and not ended. */
  get midFrame(): boolean {
    return this.#pendingBytes > 0;
  }

  push(chunk: Buffer): void {
    this.#pending.push(chunk);
    if ((this.#pendingBytes += chunk.length) < this.#neededBytes) return;
    let rest = this.#pending.length === 1 ? chunk : Buffer.concat(this.#pending);
    for (;;) {
      const length = rest.length < headerBytes ? 0 : rest.readUInt32BE();
      if (length > this.#maxBytes) throw new BadAnswerError(`a watch event is larger than ${this.#maxBytes} bytes`);
      this.#neededBytes = headerBytes + length;
      if (rest.length < this.#neededBytes) break;
      this.#onFrame(rest.subarray(headerBytes, this.#neededBytes));
      rest = rest.subarray(this.#neededBytes);
    }
    this.#pending = rest.length > 0 ? [rest] : [];
    this.#pendingBytes = rest.length;
  }
}
