import { EventEmitter, once } from "node:events";
import type { LogEntry, LogsRequest } from "../protocol/wire.ts";

const mostLines = 5000;
const mostCharacters = 1024 * 1024;
export const longestLine = 16 * 1024;

/** Where one run of a module writes. */
export interface RunLog {
  /** Takes whole lines, and splits those that are too long. */
  add(lines: string): void;
  end(): void;
}

/** The newest output of all versions of one module name in one namespace. */
export class ModuleLog {
  readonly #entries: (LogEntry & { run: number })[] = [];
  readonly #news = new EventEmitter().setMaxListeners(0);
  #dropped = 0;
  #characters = 0;
  #runs = 0;
  #lastEnded = 0;

  newRun(): RunLog {
    const run = ++this.#runs;
    return { add: (lines) => this.#add(lines, run), end: () => (this.#lastEnded = run) };
  }

  #add(lines: string, run: number): void {
    const time = Date.now();
    for (const line of lines.split("\n")) {
      for (let at = 0; at === 0 || at < line.length; at += longestLine) {
        const text = line.slice(at, at + longestLine);
        this.#entries.push({ time, text, run });
        this.#characters += text.length;
      }
    }
    while (this.#entries.length > mostLines || this.#characters > mostCharacters) {
      this.#characters -= this.#entries.shift()?.text.length ?? 0;
      this.#dropped++;
    }
    this.#news.emit("line");
  }

  /** A slow reader misses lines, and costs no memory. */
  async *read(
    { follow, previous, tailLines = Infinity, sinceMs = 0 }: Omit<LogsRequest, "bizName">,
    signal: AbortSignal,
  ): AsyncGenerator<LogEntry> {
    if (previous) {
      const lines = this.#entries.filter(({ run, time }) => run === this.#lastEnded && time >= sinceMs);
      for (const { time, text } of lines.slice(Math.max(0, lines.length - tailLines))) yield { time, text };
      return;
    }
    const end = this.#dropped + this.#entries.length;
    let next = end - tailLines;
    while (!signal.aborted) {
      next = Math.max(next, this.#dropped);
      if (!follow && next >= end) return;
      const entry = this.#entries[next - this.#dropped];
      if (entry) {
        next++;
        if (entry.time >= sinceMs) yield { time: entry.time, text: entry.text };
      } else {
        await once(this.#news, "line", { signal }).catch(() => {});
      }
    }
  }
}
