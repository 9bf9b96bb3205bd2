/** A site's process: `node BUNDLE [CLAIM]`. It is bundled into one file, and serves farlet until its standard input ends. */

import { once } from "node:events";
import type { ServerHttp2Stream } from "node:http2";
import { pipeline } from "node:stream/promises";
import { deserialize, serialize } from "node:v8";
import { messageOf } from "../data/errors.ts";
import { actAsHelper } from "../host/helper-process.ts";
import { readLog } from "../pods/supervisor/logs/log-reader.ts";
import type { Logger, LogMethod } from "../telemetry/log.ts";
import { takeOver } from "./claim.ts";
import { type Call, performer } from "./site.ts";
import { type Answer, type LogLine, type LogRequest, serveFarlet } from "./wire.ts";

function logging(level: LogLine[0]): LogMethod {
  return (fields, message) => void process.stderr.write(`${JSON.stringify([level, fields, message])}\n`);
}

const log: Logger = {
  debug: logging("debug"),
  info: logging("info"),
  warn: logging("warn"),
  error: logging("error"),
  child: () => log,
};
const perform = performer({ log, signal: new AbortController().signal });

async function answerCall(stream: ServerHttp2Stream, signal: AbortSignal): Promise<void> {
  const chunks: Buffer[] = [];
  await once(
    stream.on("data", (chunk: Buffer) => chunks.push(chunk)),
    "end",
  );
  const call = deserialize(Buffer.concat(chunks)) as Call & { takesSignal: boolean };
  if (call.takesSignal) call.args.push(signal);
  const answer: Answer = await perform(call).then(
    (value) => ({ value }),
    (error: NodeJS.ErrnoException) => ({ error: { message: messageOf(error), code: error.code, errno: error.errno } }),
  );
  stream.respond();
  stream.end(serialize(answer));
}

async function sendLog(stream: ServerHttp2Stream, request: string, signal: AbortSignal): Promise<void> {
  const [folder, instance, options] = deserialize(Buffer.from(request, "base64")) as LogRequest;
  const over = new AbortController();
  let failure = "";
  stream.on("end", () => over.abort()).resume();
  stream.on("wantTrailers", () => stream.sendTrailers({ failure: encodeURIComponent(failure) }));
  stream.respond({}, { waitForTrailers: true });
  await pipeline(async function* () {
    try {
      yield* readLog(folder, instance, { ...options, signal, over: over.signal });
    } catch (error) {
      failure = messageOf(error);
    }
  }, stream);
}

actAsHelper();
const [, , claim] = process.argv;
void (claim ? takeOver(claim) : Promise.resolve()).then(() =>
  serveFarlet((stream, headers, signal) =>
    headers[":path"] === "/log" ? sendLog(stream, String(headers["log"]), signal) : answerCall(stream, signal),
  ),
);
