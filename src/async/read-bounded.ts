import { createReadStream } from "node:fs";

export class TooLargeError extends Error {
  override readonly name = "TooLargeError";
}

/** `what` begins the error. */
export async function readBounded(source: AsyncIterable<Uint8Array>, mostMiB: number, what: string): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of source) {
    size += chunk.length;
    if (size > mostMiB * 2 ** 20)
      throw new TooLargeError(`${what} is larger than ${mostMiB < 1 ? `${mostMiB * 1024} KiB` : `${mostMiB} MiB`}`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Reads UTF-8, or UTF-16 with a byte-order mark as PowerShell writes it, and drops the mark. It may be a pipe. */
export async function readTextFile(path: string, mostMiB: number, what: string, signal?: AbortSignal): Promise<string> {
  const bytes = await readBounded(createReadStream(path, { signal }), mostMiB, what);
  const mark = bytes.toString("hex", 0, 2);
  return new TextDecoder(mark === "fffe" ? "utf-16le" : mark === "feff" ? "utf-16be" : "utf-8").decode(bytes);
}
