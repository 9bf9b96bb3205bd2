import { EventEmitter, once } from "node:events";
import type { LogEntry, LogsRequest } from "../arklet/wire.ts";

const mostLines = 5000;
const mostCharacters = 1024 * 1024;
export const longestLine = 16 * 1024;

/** The newest output of all versions of one module name. */
export class ModuleLog {
  readonly #entries: LogEntry[] = [];
  readonly #news = new EventEmitter().setMaxListeners(0);
  #dropped = 0;
  #characters = 0;

  /** Takes whole lines, and splits those that are too long. */
  add(lines: string): void {
    const time = Date.now();
    for (const line of lines.split("\n")) {
      for (let at = 0; at === 0 || at < line.length; at += longestLine) {
        const text = line.slice(at, at + longestLine);
        this.#entries.push({ time, text });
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
    { follow, tailLines = Infinity, sinceMs = 0 }: Omit<LogsRequest, "bizName">,
    signal: AbortSignal,
  ): AsyncGenerator<LogEntry> {
    const end = this.#dropped + this.#entries.length;
    let next = end - tailLines;
    while (!signal.aborted) {
      next = Math.max(next, this.#dropped);
      if (!follow && next >= end) return;
      const entry = this.#entries[next - this.#dropped];
      if (entry) {
        next++;
        if (entry.time >= sinceMs) yield entry;
      } else {
        await once(this.#news, "line", { signal }).catch(() => {});
      }
    }
  }
}
