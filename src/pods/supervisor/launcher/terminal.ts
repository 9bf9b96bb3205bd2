import { closeSync, constants, openSync, readSync, writeSync } from "node:fs";
import { Readable, Writable } from "node:stream";
import { ReadStream } from "node:tty";
import { errorCode, ignoringErrors } from "../../../data/errors.ts";
import type { TerminalSize } from "../../../sdk/provider.ts";
import { givenFd, Launcher } from "./launcher.ts";
import { TIOCGPTN, TIOCSPTLCK, TIOCSWINSZ } from "./linux.ts";

const retryMs = 10;

/** A pseudo-terminal, seen from its master. Node.js has no ioctl, so a launcher makes those. */
export class Terminal {
  /** The slave, as its user sees it. */
  readonly path: string;
  readonly input: Writable;
  readonly output: Readable;
  readonly #master: number;
  /** While we hold the slave there is no hang-up, at which Node.js would drop output that it has not read. */
  readonly #slave: number;
  readonly #control: Launcher;
  readonly #reader: ReadStream;
  #resizing: Promise<unknown> = Promise.resolve();

  private constructor(master: number, path: string, slave: number, control: Launcher) {
    this.path = path;
    this.#master = master;
    this.#slave = slave;
    this.#control = control;
    this.#reader = new ReadStream(master).on("error", () => {});
    this.output = new Readable({ read: () => this.#reader.resume() });
    this.#reader.on("data", (chunk: Buffer) => this.output.push(chunk) || this.#reader.pause());
    this.input = new Writable({ write: (chunk: Buffer, _, done) => this.#write(chunk, done) });
  }

  /** Opens one in the /dev of `root`, so that it has a name there. */
  static async open(folder: string, root: string): Promise<Terminal> {
    const flags = constants.O_RDWR | constants.O_NOCTTY | constants.O_NONBLOCK;
    const master = openSync(root ? `${root}/dev/pts/ptmx` : "/dev/ptmx", flags);
    let control: Launcher | undefined;
    try {
      control = await Launcher.start(folder, master);
      await control.call("ioctl", givenFd, TIOCSPTLCK, new Uint8Array(4));
      const { data } = await control.callWithOutput("ioctl", givenFd, TIOCGPTN, new Uint8Array(4));
      const path = `/dev/pts/${data.readUInt32LE()}`;
      return new Terminal(master, path, openSync(root + path, flags), control);
    } catch (error) {
      control?.close();
      closeSync(master);
      throw error;
    }
  }

  resize({ width, height }: TerminalSize): void {
    const size = new Uint8Array(Uint16Array.of(height, width, 0, 0).buffer);
    this.#resizing = this.#resizing.then(() => this.#control.call("ioctl", givenFd, TIOCSWINSZ, size)).catch(() => {});
  }

  /** Ends the output after what is left of it, and hangs up. */
  close(): void {
    this.#reader.removeAllListeners("data");
    for (let chunk: unknown; (chunk = this.#reader.read()) !== null;) this.output.push(chunk);
    closeSync(this.#slave);
    // A terminal buffers far less than this; the limit is for a process that lives on and keeps writing.
    for (let reads = 0, chunk: Buffer | undefined; reads < 256 && (chunk = this.#readNow()); reads++)
      this.output.push(chunk);
    this.output.push(null);
    this.input.destroy();
    this.#reader.destroy();
    this.#control.close();
  }

  #readNow(): Buffer | undefined {
    const buffer = Buffer.allocUnsafe(4096);
    const length = ignoringErrors(() => readSync(this.#master, buffer));
    return length ? buffer.subarray(0, length) : undefined;
  }

  /** Node.js's own writes to a terminal would block the whole supervisor while the other side does not read. */
  #write(chunk: Buffer, done: () => void): void {
    let written = 0;
    try {
      written = this.input.destroyed ? chunk.length : writeSync(this.#master, chunk);
    } catch (error) {
      if (errorCode(error) !== "EAGAIN") return done();
    }
    if (written === chunk.length) done();
    else setTimeout(() => this.#write(chunk.subarray(written), done), written > 0 ? 0 : retryMs);
  }
}
