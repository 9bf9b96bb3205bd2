import { createHash } from "node:crypto";
import { closeSync, lstatSync, openSync, renameSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { withDeadline } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import { openUrl } from "./open-url.ts";
import type { Search } from "./search.ts";

export const mebibyte = 2 ** 20;
const silenceMs = 60_000;

export interface DownloadOptions {
  limitBytes: number;
  /** `total` is 0 when the server does not say. */
  onChunk(chunk: Uint8Array, received: number, total: number): void;
}

/** A slow download may take any time, but not a silent one. */
export async function download(url: string, options: DownloadOptions, { env, signal }: Search): Promise<void> {
  const { limitBytes } = options;
  const request = new AbortController();
  try {
    const { chunks, total } = await withDeadline(silenceMs, signal, () => openUrl(url, env, request.signal));
    for (let received = 0; ;) {
      const { value } = await withDeadline(silenceMs, signal, () => chunks.next());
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

/** The file appears only if it has the expected sum. `from` says who expects it. */
export async function downloadChecked(
  url: string,
  expected: { sha256: string; from: string },
  path: string,
  search: Search,
): Promise<void> {
  const hash = createHash("sha256");
  const fd = openSync(`${path}.part`, "w", 0o600);
  try {
    await download(
      url,
      {
        limitBytes: 1024 * mebibyte,
        onChunk(chunk, received, total) {
          hash.update(chunk);
          writeFileSync(fd, chunk);
          const of = total > 0 ? ` of ${Math.ceil(total / mebibyte)}` : "";
          search.progress(`${basename(url)}, ${Math.ceil(received / mebibyte)}${of} MiB`, "detail");
        },
      },
      search,
    );
  } finally {
    closeSync(fd);
  }
  const actual = hash.digest("hex");
  if (actual !== expected.sha256)
    throw new Error(`${url} has the checksum ${actual}, and ${expected.from} says ${expected.sha256}`);
  renameSync(`${path}.part`, path);
}

export async function unpack(archive: string, member: string, into: string): Promise<string> {
  const { extract } = await import("tar");
  await extract({ file: archive, cwd: into, strict: true, preserveOwner: false }, [member]);
  const path = join(into, member);
  if (!lstatSync(path, { throwIfNoEntry: false })?.isFile())
    throw new Error(`${basename(archive)} has no file ${member}`);
  return path;
}
