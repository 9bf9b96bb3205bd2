import { once } from "node:events";
import type { ServerResponse } from "node:http";
import { Readable } from "node:stream";
import { messageOf } from "../../../data/errors.ts";
import { findContainer, findPod, unsupported, type Call } from "../call.ts";
import { HttpError } from "../http-error.ts";
import { logInstance } from "./log-instance.ts";
import { parseLogQuery } from "./log-query.ts";

/** How long the headers of a follow wait for a first byte, so that a log that cannot be opened is still a 400. */
const openingMs = 100;

export async function containerLogs(call: Call, response: ServerResponse): Promise<void> {
  const { limitBytes = Infinity, ...query } = parseLogQuery(call.query, Date.now());
  const pod = findPod(call);
  const { name, status } = findContainer(call, pod);
  const { streams } = call.node;
  if (!streams.logs) throw unsupported(call, "logs");
  const previous = logInstance(pod.metadata.name, name, status, query.previous) === "previous";

  const controller = new AbortController();
  const { signal } = controller;
  response.once("close", () => controller.abort());
  response.setHeader("Content-Type", "text/plain");
  const opening = query.follow
    ? setTimeout(() => response.headersSent || response.flushHeaders(), openingMs)
    : undefined;
  try {
    await copy(streams.logs(pod, name, { ...query, previous, signal }), response, limitBytes, signal);
    response.end();
  } catch (error) {
    if (signal.aborted) return;
    if (!response.headersSent) throw new HttpError(400, messageOf(error));
    const { namespace, name: podName } = pod.metadata;
    call.log.warn({ pod: `${namespace}/${podName}`, container: name, error: messageOf(error) }, "a log broke off");
    // The API server hides the break from kubectl, so the reason goes into the text too, as on a kubelet.
    if (limitBytes === Infinity) response.write(`farlet: the log broke off: ${messageOf(error)}\n`);
    // What was read is sent, but no last chunk: the caller must not take this for the log's end.
    response.socket?.destroySoon();
  } finally {
    clearTimeout(opening);
    controller.abort();
  }
}

async function copy(
  log: AsyncIterable<Uint8Array | string>,
  response: ServerResponse,
  limitBytes: number,
  signal: AbortSignal,
): Promise<void> {
  const iterator = log[Symbol.asyncIterator]();
  // `for await` could not close an iterator while it waits for a line that never comes.
  const close = async (): Promise<void> => {
    if (log instanceof Readable) log.destroy();
    await iterator.return?.();
  };
  signal.addEventListener("abort", () => void close().catch(() => {}));
  for (let left = limitBytes; left > 0;) {
    const next = await iterator.next();
    signal.throwIfAborted();
    if (next.done) return;
    const bytes = typeof next.value === "string" ? Buffer.from(next.value) : next.value;
    if (bytes.length === 0) continue;
    const room = response.write(bytes.length > left ? bytes.subarray(0, left) : bytes);
    left -= bytes.length;
    if (!room) await once(response, "drain", { signal });
  }
}
