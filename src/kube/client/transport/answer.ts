import type { IncomingHttpHeaders } from "node:http";
import type { Readable } from "node:stream";
import { ignoringErrors } from "../../../data/errors.ts";
import { parseJson } from "../../../data/parse-json.ts";
import { ApiError } from "../../api/errors.ts";
import type { Status } from "../../api/types.ts";
import { decodeObject, isProtobuf } from "../protobuf/envelope.ts";
import { BadAnswerError } from "./bad-answer.ts";
import type { Call } from "./call.ts";

/** A response whose body is still to be read, over either version of HTTP. */
export interface Answer {
  code: number;
  headers: IncomingHttpHeaders;
  body: Readable;
}

/** Hands each chunk to `consume` until the body ends. If `consume` throws, the body is dropped. */
export function consumeBody(body: Readable, call: Call, consume: (chunk: Buffer) => void): Promise<void> {
  if (call.cancelled) body.destroy();
  return call.step((resolve, reject) => {
    const closed = (): void => {
      if (!body.readableEnded) reject(body.errored ?? new Error("the connection was closed"));
    };
    if (body.destroyed) return closed();
    body.on("end", resolve).on("error", reject).on("close", closed);
    body.on("data", (chunk: Buffer) => {
      try {
        if (!call.cancelled) consume(chunk);
      } catch (error) {
        reject(error);
        body.destroy();
      }
    });
    return () => body.destroy();
  });
}

export async function readBody(body: Readable, call: Call, maxBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  await consumeBody(body, call, (chunk) => {
    size += chunk.length;
    if (size > maxBytes) throw new BadAnswerError(`the API server's answer is larger than ${maxBytes} bytes`);
    chunks.push(chunk);
  });
  return chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks, size);
}

/** The error does not quote the text, which may be part of a Secret. */
export function parseObject(text: string): object {
  const value = parseJson(text);
  if (typeof value === "object" && value !== null) return value;
  throw new BadAnswerError("the answer is not a JSON object: is the server a Kubernetes API server?");
}

export async function readError({ code, headers, body }: Answer, call: Call, server: URL): Promise<ApiError> {
  const bytes = await readBody(body, call, 4 * 2 ** 20);
  const text = bytes.toString();
  const parsed = (isProtobuf(bytes) ? ignoringErrors(() => decodeObject(bytes)) : parseJson(text)) as
    | Status
    | null
    | undefined;
  const excerpt = text.slice(0, 200).replace(/\s+/g, " ").trim();
  const status: Status =
    parsed?.kind === "Status"
      ? { ...parsed, code }
      : { code, message: `${server.origin} answered ${code}${excerpt && `: ${excerpt}`}` };
  const refusal = { message: `the API server at ${server.origin} refused the credentials (401 Unauthorized)` };
  const error = new ApiError(code === 401 ? { ...status, ...refusal } : status, retryAfterMs(headers["retry-after"]));
  return Object.assign(error, { server: server.origin });
}

function retryAfterMs(header: string | undefined): number | undefined {
  if (header === undefined) return undefined;
  const ms = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return Number.isNaN(ms) ? undefined : Math.max(0, ms);
}
