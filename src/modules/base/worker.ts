/** Runs in a module's thread. */

import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { StringDecoder } from "node:string_decoder";
import { inspect } from "node:util";
import { workerData } from "node:worker_threads";
import { listen } from "../../host/listen.ts";
import { watchBuffers } from "./buffer-limit.ts";
import type { ModuleExports } from "./module-api.ts";
import { placeOfSyntaxError } from "./syntax-error.ts";
import type { ThreadData, ThreadMessage } from "./thread.ts";

const mostUnreadWrites = 64;
const largestWrite = 16 * 1024;
const { entry, context, channel, unread, memoryLimitBytes } = workerData as ThreadData;

function send(message: ThreadMessage): void {
  channel.postMessage(message);
}

// A worker's own streams queue without limit, and lose the queue in a crash. These block, as a full pipe does.
for (const stream of ["stdout", "stderr"] as const) {
  const decoder = new StringDecoder();
  process[stream]._writev = (chunks: { chunk: string | Buffer; encoding: BufferEncoding }[], done): void => {
    for (const { chunk, encoding } of chunks) {
      const bytes = typeof chunk === "string" ? Buffer.from(chunk, encoding) : chunk;
      for (let at = 0; at < bytes.length; at += largestWrite) {
        Atomics.wait(unread, 0, mostUnreadWrites);
        Atomics.add(unread, 0, 1);
        send({ stream, text: decoder.write(bytes.subarray(at, at + largestWrite)) });
      }
    }
    done();
  };
}

async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
  try {
    if (hooks.handle) await hooks.handle(request, response);
    else response.writeHead(404).end("the module handles no requests\n");
  } catch (error) {
    process.stderr.write(`${inspect(error)}\n`);
    if (response.headersSent) response.destroy();
    else response.writeHead(500).end();
  }
}

async function stop(): Promise<void> {
  await hooks.stop?.();
  process.exit(0);
}

// It also keeps the thread alive, so that a start that never ends meets its deadline.
channel.on("message", (message: "stop" | "ping") => (message === "stop" ? void stop() : send({ notice: "pong" })));
if (memoryLimitBytes) {
  watchBuffers(memoryLimitBytes, () => {
    send({ notice: "outOfMemory" });
    process.exit(137);
  });
}
const hooks = (await import(entry).catch((error: unknown) => {
  const place = error instanceof SyntaxError && !error.stack?.includes("file:") && placeOfSyntaxError(entry);
  if (!place) throw error;
  process.stderr.write(`${place}\n`);
  const { message, stack } = error;
  error.message = `${message} (${/[^/]*$/.exec(place.split("\n")[0] ?? "")?.[0]})`;
  throw Object.assign(error, { stack });
})) as ModuleExports;
for (const name of ["start", "handle", "stop"] as const) {
  if (!["function", "undefined"].includes(typeof hooks[name])) throw new Error(`the export ${name} is no function`);
}
await hooks.start?.(context);
// Only the base closes idle connections, so that it never sends a request into one that is closing.
const server = createServer({ keepAliveTimeout: 0 }, (request, response) => void serve(request, response));
send({ port: await listen(server, "127.0.0.1", 0) });
