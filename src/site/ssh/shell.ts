import { randomBytes } from "node:crypto";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";

const mostBytes = 64 * 1024;

/** The shell at the far end of `socket`, one script at a time. What the site prints before or between them is dropped. */
export class RemoteShell {
  /** Begins the line that ends an answer. */
  readonly mark = `farlet-${randomBytes(12).toString("hex")}`;
  readonly #socket: Socket;

  constructor(socket: Socket) {
    this.#socket = socket;
  }

  /** Gives what the script printed, or throws that if it fails. The script must read all of `input`, and no more. */
  async run(script: string, input?: Readable): Promise<string> {
    const answer = this.send(`echo ${this.mark}; (set -e\n${script}\n) 2>&1; printf '\\n%s %s\\n' ${this.mark} $?`);
    input?.on("error", (error) => this.#socket.destroy(error)).pipe(this.#socket, { end: false });
    const { code, output } = await answer.finally(() => input?.destroy());
    const own = (output.split(`${this.mark}\n`).at(-1) ?? "").trim();
    if (code !== 0) throw new Error(own.replaceAll("\n", "; ").slice(-600) || `a command failed with ${code}`);
    return own;
  }

  /** Sends a line, and reads until a line has the mark and an exit code. */
  send(line: string): Promise<{ code: number; output: string }> {
    const socket = this.#socket;
    return new Promise((resolve, reject) => {
      let text = "";
      const lose = (): void => reject(new ShellEndedError());
      const take = (chunk: Buffer): void => {
        text = (text + chunk.toString("latin1")).slice(-mostBytes);
        const end = new RegExp(`\\n${this.mark} (\\d+)\\n`).exec(text);
        if (!end) return;
        socket.off("data", take).off("close", lose).pause();
        resolve({ code: Number(end[1]), output: Buffer.from(text.slice(0, end.index), "latin1").toString() });
      };
      if (socket.destroyed) return lose();
      socket.on("data", take).once("close", lose).resume().write(`${line}\n`);
    });
  }
}

/** ssh's own words tell why. */
export class ShellEndedError extends Error {}
