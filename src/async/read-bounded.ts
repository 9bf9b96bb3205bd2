import { createReadStream } from "node:fs";

export class TooLargeError extends Error {
  override readonly name = "TooLargeError";
}

/** `what` begins the error. `onChunk` may throw to end the reading. */
export async function readBounded(
  source: AsyncIterable<Uint8Array>,
  mostMiB: number,
  what: string,
  onChunk?: (chunk: Uint8Array) => void,
): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of source) {
    size += chunk.length;
    if (size > mostMiB * 2 ** 20)
      throw new TooLargeError(`${what} is larger than ${mostMiB < 1 ? `${mostMiB * 1024} KiB` : `${mostMiB} MiB`}`);
    onChunk?.(chunk);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Reads UTF-8, and drops its byte-order mark. It may be a pipe. */
export async function readTextFile(path: string, mostMiB: number, signal?: AbortSignal): Promise<string> {
  const bytes = await readBounded(createReadStream(path, { signal }), mostMiB, "it");
  if (bytes.includes(0)) throw new Error("it is not text in UTF-8; save it as UTF-8");
  return new TextDecoder().decode(bytes);
}
