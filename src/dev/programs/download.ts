import { withDeadline } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";

const silenceMs = 60_000;

export interface DownloadOptions {
  limitBytes: number;
  signal: AbortSignal | undefined;
  /** `total` is 0 when the server does not say. */
  onChunk(chunk: Uint8Array, received: number, total: number): void;
}

/** A slow download may take any time, but not a silent one. */
export async function download(url: string, options: DownloadOptions): Promise<void> {
  const { limitBytes, signal } = options;
  const request = new AbortController();
  try {
    const response = await withDeadline(silenceMs, signal, () => fetch(url, { signal: request.signal }));
    if (!response.ok || !response.body) throw new Error(`the server answered ${response.status}`);
    const total = Number(response.headers.get("content-length"));
    const reader = (response.body as ReadableStream<Uint8Array>).getReader();
    for (let received = 0; ;) {
      const { value } = await withDeadline(silenceMs, signal, () => reader.read());
      if (!value) return;
      received += value.length;
      if (received > limitBytes) throw new Error(`it is larger than ${limitBytes} bytes`);
      options.onChunk(value, received, total);
    }
  } catch (error) {
    signal?.throwIfAborted();
    // `fetch` says only "fetch failed", and keeps the reason as the cause.
    const reason = error instanceof TypeError && error.cause !== undefined ? error.cause : error;
    throw new Error(`cannot download ${url}: ${messageOf(reason)}`, { cause: error });
  } finally {
    request.abort();
  }
}
