export class TooLargeError extends Error {
  override readonly name = "TooLargeError";
}

export async function readBounded(source: AsyncIterable<Uint8Array>, mostMiB: number, what: string): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of source) {
    size += chunk.length;
    if (size > mostMiB * 2 ** 20) throw new TooLargeError(`${what} is larger than ${mostMiB} MiB`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
