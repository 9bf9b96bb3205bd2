import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer, type Server } from "node:https";
import { availableParallelism, totalmem } from "node:os";
import { readBounded, TooLargeError } from "../../async/read-bounded.ts";
import { messageOf } from "../../data/errors.ts";
import { signatureHeader, signatureLastsMs, verify } from "../protocol/signature.ts";
import { commandSecurity, keyFrom } from "../protocol/tls.ts";
import type { BaseMetadata, HealthData, LogsRequest, Reply } from "../protocol/wire.ts";
import type { Modules } from "./modules.ts";
import { bizRef, installRequest, logsRequest, parse } from "./requests.ts";

const largestBodyMiB = 1;
const mostNonces = 200_000;
const mostConnections = 512;

function health({ name, version }: BaseMetadata): HealthData {
  const memory = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  return {
    healthData: {
      masterBizInfo: { bizName: name, bizVersion: version, bizState: "ACTIVATED" },
      capacity: { cpu: String(availableParallelism()), memory: `${Math.floor(memory / 1024)}Ki` },
    },
  };
}

export function createCommandServer(token: string, startId: string, metadata: BaseMetadata, modules: Modules): Server {
  /** When each may be forgotten, the oldest first. */
  const nonces = new Map<string, number>();

  function isFresh(nonce: string): boolean {
    const now = Date.now();
    for (const [old, until] of nonces) {
      if (until >= now) break;
      nonces.delete(old);
    }
    if (nonces.has(nonce)) return false;
    if (nonces.size >= mostNonces) throw new Error("too many commands in the last ten minutes");
    nonces.set(nonce, now + 2 * signatureLastsMs);
    return true;
  }

  async function run(name: string, body: string): Promise<Reply> {
    switch (name) {
      case "health":
        return { code: "SUCCESS", data: health(metadata) };
      case "queryAllBiz":
        return { code: "SUCCESS", data: modules.list() };
      case "installBiz":
        return modules.install(parse(installRequest, JSON.parse(body)));
      case "uninstallBiz":
        return modules.uninstall(parse(bizRef, JSON.parse(body)));
      default:
        return { code: "CMD_NOT_FOUND", message: `there is no command ${name}` };
    }
  }

  async function sendLogs(query: LogsRequest, response: ServerResponse): Promise<void> {
    const left = new AbortController();
    const { signal } = left;
    response.once("close", () => left.abort());
    response.writeHead(200, { "content-type": "application/x-ndjson" }).flushHeaders();
    for await (const entry of modules.logOf(query).read(query, signal)) {
      if (!response.write(`${JSON.stringify(entry)}\n`)) await once(response, "drain", { signal });
    }
    response.end();
  }

  async function answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const reply = (status: number, content: Reply): void => {
      response.writeHead(status, { "content-type": "application/json" });
      response.end(JSON.stringify({ ...content, baseIdentity: metadata.identity }));
    };
    try {
      if (request.method !== "POST") return reply(405, { code: "FAILED", message: "commands are POSTed" });
      const name = (request.url ?? "").slice(1);
      const chunks = request.iterator({ destroyOnReturn: false });
      const body = (await readBounded(chunks, largestBodyMiB, "the command")).toString();
      const nonce = verify(
        token,
        { identity: metadata.identity, startId, name, body },
        String(request.headers[signatureHeader]),
      );
      if (nonce === undefined || !isFresh(nonce)) {
        return reply(401, { code: "FAILED", message: "no valid, fresh signature: compare the tokens and the clocks" });
      }
      if (name === "logs") await sendLogs(parse(logsRequest, JSON.parse(body)), response);
      else reply(200, await run(name, body));
    } catch (error) {
      if (response.headersSent) return void response.destroy();
      request.resume();
      const message = messageOf(error);
      reply(error instanceof TooLargeError ? 413 : 200, { code: "FAILED", message, data: { code: "FAILED", message } });
    }
  }

  const key = keyFrom(token);
  const settings = {
    ...commandSecurity,
    pskCallback: () => key,
    handshakeTimeout: 10_000,
    headersTimeout: 10_000,
    requestTimeout: 30_000,
    keepAliveTimeout: 65_000,
    connectionsCheckingInterval: 2000,
  };
  const server = createServer(settings, (request, response) => void answer(request, response));
  server.maxConnections = mostConnections;
  return server;
}
