import type { Readable } from "node:stream";
import type { TerminalSize } from "../../../sdk/provider.ts";

const maxObjectLength = 256;

/** Reads a run of objects such as `{"Width":80,"Height":24}`, however it is split. Anything else is passed over. */
export class TerminalSizeParser {
  #rest = "";

  push(data: Buffer): TerminalSize[] {
    const parts = (this.#rest + data.toString("latin1")).split("}");
    this.#rest = (parts.pop() ?? "").slice(-maxObjectLength);
    return parts.flatMap((part) => {
      const text = part.slice(-maxObjectLength);
      // Go reads keys in any case, and clients rely on it.
      const width = Number(/"width"\s*:\s*(\d{1,5})\s*(,|$)/i.exec(text)?.[1]);
      const height = Number(/"height"\s*:\s*(\d{1,5})\s*(,|$)/i.exec(text)?.[1]);
      return width <= 65_535 && height <= 65_535 ? [{ width, height }] : [];
    });
  }
}

/** Keeps only the newest size, so that a backend that does not read them holds nothing up. Ends with the channel. */
export function terminalSizes(input: Readable | undefined): AsyncIterable<TerminalSize> {
  const parser = new TerminalSizeParser();
  let newest: TerminalSize | undefined;
  let wake = (): void => {};
  input?.on("close", () => wake());
  input?.on("data", (data: Buffer) => {
    newest = parser.push(data).at(-1) ?? newest;
    wake();
  });
  return (async function* () {
    for (;;) {
      const size = newest;
      newest = undefined;
      if (size) yield size;
      else if (!input || input.destroyed) return;
      else await new Promise<void>((resolve) => (wake = resolve));
    }
  })();
}
