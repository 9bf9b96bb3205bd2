import { BadAnswerError } from "./bad-answer.ts";

const newline = 0x0a;

/** Cuts bytes into lines, wherever the chunks end, even within a character. Blank lines are skipped. */
export class LineSplitter {
  readonly #maxBytes: number;
  readonly #onLine: (line: string) => void;
  #pending: Buffer[] = [];
  #pendingBytes = 0;

  constructor(maxBytes: number, onLine: (line: string) => void) {
    this.#maxBytes = maxBytes;
    this.#onLine = onLine;
  }

  /** Whether a line has begun and not ended. */
  get midLine(): boolean {
    return this.#pendingBytes > 0;
  }

  push(chunk: Buffer): void {
    let start = 0;
    for (let end = chunk.indexOf(newline); end !== -1; end = chunk.indexOf(newline, start)) {
      this.#checkSize(end - start);
      const line = this.midLine ? this.#takePending(chunk.subarray(start, end)) : chunk.toString("utf8", start, end);
      start = end + 1;
      if (line !== "" && line !== "\r") this.#onLine(line);
    }
    if (start === chunk.length) return;
    this.#checkSize(chunk.length - start);
    this.#pending.push(chunk.subarray(start));
    this.#pendingBytes += chunk.length - start;
  }

  #takePending(last: Buffer): string {
    const line = Buffer.concat([...this.#pending, last]).toString();
    this.#pending = [];
    this.#pendingBytes = 0;
    return line;
  }

  #checkSize(added: number): void {
    if (this.#pendingBytes + added <= this.#maxBytes) return;
    throw new BadAnswerError(`a watch event is larger than ${this.#maxBytes} bytes`);
  }
}
