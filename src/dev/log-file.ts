import { closeSync, fstatSync, ftruncateSync, openSync, readSync, writeFileSync } from "node:fs";
import { ignoringErrors } from "../data/errors.ts";

const limitBytes = 8 * 2 ** 20;
const checkEveryMs = 2000;

/**
 * A server's log. The server appends to the file itself, so it never waits for us. At the limit, and at each start,
 * the end of the file moves to `PATH.1`.
 */
export class LogFile {
  readonly path: string;
  readonly fd: number;
  readonly #timer: NodeJS.Timeout;

  constructor(path: string, limit = limitBytes) {
    this.path = path;
    this.fd = openSync(path, "a+", 0o600);
    this.#rotate(0, limit);
    this.#timer = setInterval(() => this.#rotate(limit, limit), checkEveryMs).unref();
  }

  /** The last lines, each cut to a length that can be read. */
  tail(lines: number): string {
    const all = this.#end(65_536).toString().trimEnd().split("\n");
    return all
      .slice(-lines)
      .map((line) => line.slice(0, 500))
      .join("\n");
  }

  close(): void {
    clearInterval(this.#timer);
    closeSync(this.fd);
  }

  #end(bytes: number): Buffer {
    const { size } = fstatSync(this.fd);
    const buffer = Buffer.alloc(Math.min(size, bytes));
    return buffer.subarray(0, readSync(this.fd, buffer, 0, buffer.length, size - buffer.length));
  }

  #rotate(above: number, keep: number): void {
    if (fstatSync(this.fd).size <= above) return;
    const end = this.#end(keep);
    ftruncateSync(this.fd);
    // On a full disk the old lines are the first thing to give up.
    ignoringErrors(() => writeFileSync(`${this.path}.1`, end, { mode: 0o600 }));
  }
}
