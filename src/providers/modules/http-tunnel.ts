import { once } from "node:events";
import { createServer, request, type IncomingMessage } from "node:http";
import { request as requestSecurely } from "node:https";
import { LineSplitter } from "../../exports/kube.ts";
import { clientSecurity, sign, signatureHeader } from "../../exports/modules.ts";
import {
  type BaseAddress,
  type BaseCommand,
  type BaseReport,
  type LogEntry,
  messageOf,
  onAbort,
  parseJson,
  readBounded,
  TooLargeError,
  type Tunnel,
  type TunnelHost,
  type TunnelSender,
  withDeadline,
  withinAny,
} from "../../exports/sdk.ts";
import { count, fields, readHealth, readHeartbeat, readList, readMetadata, readOperation } from "./messages.ts";
import type { ModulesOptions } from "./options.ts";
import { readSecret } from "./secret-file.ts";

const maxRequestBytes = 64 * 1024;
/** A list holds each module's stack traces. */
const maxReplyBytes = 16 * 1024 * 1024;
const queryDeadlineMs = 10_000;
/** An install is answered once the module has started. */
const operationDeadlineMs = 300_000;

export class TokenRefusedError extends Error {
  constructor() {
    super("the base does not take farlet's commands: http.tokenFile must hold the base's token");
  }
}

async function readBody(message: IncomingMessage, maxBytes: number): Promise<unknown> {
  const chunks = message.iterator({ destroyOnReturn: false });
  return parseJson((await readBounded(chunks, maxBytes / 2 ** 20, "the body")).toString());
}

async function answer(
  host: TunnelHost,
  call: IncomingMessage,
  source: string,
): Promise<[status: number, body: string]> {
  if (call.url !== "/heartbeat" && call.url !== "/queryBaseline") return [404, "no such route"];
  if (call.method !== "POST") return [405, "only POST is served"];
  // A page in a browser on this host could otherwise announce a base.
  if (call.headers.origin !== undefined) return [403, "browsers are not served"];
  const body = await readBody(call, maxRequestBytes);
  if (typeof body !== "object" || body === null) return [400, "the body is no JSON object"];
  if (call.url === "/queryBaseline") return [200, JSON.stringify(await host.baseline(readMetadata(body)))];
  const heartbeat = readHeartbeat(body);
  if (!heartbeat) return [400, "a heartbeat needs an identity, a state and a valid port"];
  host.heartbeat(heartbeat, source);
  return [200, "SUCCESS"];
}

function sender(token: string | undefined): TunnelSender {
  /** Goes to where the heartbeat came from, whatever address it named. */
  async function post(
    base: BaseAddress,
    name: string,
    content: unknown,
    signal: AbortSignal,
  ): Promise<IncomingMessage> {
    if (base.tls && !token) throw new TokenRefusedError();
    // Anybody can announce a base, and only TLS shows that it has the token.
    if (base.runtime && !base.tls && (name === "installBiz" || name === "logs")) {
      throw new Error(
        "this Node.js base speaks no TLS, so it gets no module and shows no log: start it with this release of farlet",
      );
    }
    const body = JSON.stringify(content);
    const signature = token && sign(token, { identity: base.baseMetadata.identity, startId: base.startId, name, body });
    const headers = { "content-type": "application/json", ...(signature && { [signatureHeader]: signature }) };
    const target = { host: base.source, port: base.port || 1238, path: `/${name}`, method: "POST", agent: false };
    const options = { ...target, headers, signal };
    const call = token && base.tls ? requestSecurely({ ...options, ...clientSecurity(token) }) : request(options);
    const [reply] = (await once(call.on("error", () => {}).end(body), "response").catch((error: unknown) => {
      // The alert depends on the base's OpenSSL.
      throw /alert (decrypt error|illegal parameter)/.test(messageOf(error)) ? new TokenRefusedError() : error;
    })) as [IncomingMessage];
    if (reply.statusCode === 200) return reply;
    reply.destroy();
    throw reply.statusCode === 401 ? new TokenRefusedError() : new Error(`the base answered ${reply.statusCode}`);
  }

  async function ask(base: BaseAddress, command: BaseCommand, signal: AbortSignal): Promise<BaseReport | undefined> {
    const reply = await post(base, command.name, command.body, signal);
    const result = await readBody(reply, maxReplyBytes).finally(() => reply.destroy());
    const { baseIdentity = base.baseMetadata.identity } = fields(result);
    if (result === undefined) throw new Error("the base's answer is no JSON");
    if (baseIdentity !== base.baseMetadata.identity) throw new Error("another base has its address now");
    if (command.name === "installBiz" || command.name === "uninstallBiz")
      return readOperation(command.name, command.body, result);
    return command.name === "health" ? readHealth(result) : readList(result);
  }

  return {
    send: (base, command, signal) =>
      withDeadline(command.name.endsWith("installBiz") ? operationDeadlineMs : queryDeadlineMs, signal, (deadline) =>
        ask(base, command, deadline),
      ),
    async *logs(base, query, signal): AsyncGenerator<LogEntry> {
      const reply = await withDeadline(queryDeadlineMs, signal, () => post(base, "logs", query, signal));
      const lines: string[] = [];
      const splitter = new LineSplitter(maxReplyBytes, (line) => lines.push(line));
      const unfollow = onAbort(signal, () => reply.destroy());
      try {
        for await (const chunk of reply as AsyncIterable<Buffer>) {
          splitter.push(chunk);
          for (const { time, text } of lines.splice(0).map((line) => fields(parseJson(line)))) {
            if (typeof text === "string") yield { time: count(time) ?? Date.now(), text };
          }
        }
      } finally {
        unfollow();
      }
    },
  };
}

export function httpTunnel({ listen, allow, tokenFile }: NonNullable<ModulesOptions["http"]>, baseDir: string): Tunnel {
  const isAllowed = withinAny(allow);

  async function start(host: TunnelHost): Promise<TunnelSender> {
    const token = readSecret(baseDir, tokenFile, "http.tokenFile");
    const limits = { requestTimeout: 10_000, headersTimeout: 10_000, connectionsCheckingInterval: 5000 };
    const server = createServer(limits, (call, response) => {
      const source = (call.socket.remoteAddress ?? "").replace(/^::ffff:/, "");
      const refusal: [number, string] = [403, `${source} is not among farlet's http.allow`];
      const answered = isAllowed(source) ? answer(host, call, source) : Promise.resolve(refusal);
      void answered
        .catch((error: unknown): [number, string] => [error instanceof TooLargeError ? 413 : 429, messageOf(error)])
        .then(([status, body]) => response.writeHead(status, { connection: "close" }).end(body));
    });
    server.maxConnections = 4096;
    await once(server.listen({ ...listen, signal: host.signal }), "listening", { signal: host.signal });
    host.signal.addEventListener("abort", () => server.closeAllConnections());
    return sender(token);
  }
  return { name: "http", start };
}
