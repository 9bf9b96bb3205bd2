import { STATUS_CODES, type IncomingMessage, type ServerResponse } from "node:http";
import { messageOf } from "../../data/errors.ts";
import type { Logger } from "../../telemetry/log.ts";
import type { Authenticator } from "./access/authenticator.ts";
import { verbOf, type Authorizer } from "./access/authorizer.ts";
import type { Call } from "./call.ts";
import type { Connection } from "./connection.ts";
import { HttpError } from "./http-error.ts";
import { findRoute, type Route } from "./routes.ts";
import type { Upgrade } from "./streams/session.ts";

/** The only way to a route: it leads through authentication and authorization. Its methods never reject. */
export class Dispatcher {
  readonly #authenticator: Authenticator;
  readonly #authorizer: Authorizer;
  readonly #log: Logger;

  constructor(authenticator: Authenticator, authorizer: Authorizer, log: Logger) {
    this.#authenticator = authenticator;
    this.#authorizer = authorizer;
    this.#log = log;
  }

  async respond(connection: Connection, request: IncomingMessage, response: ServerResponse): Promise<void> {
    try {
      const { route, call } = await this.#admit(connection, request);
      if ("stream" in route) throw new HttpError(400, "Upgrade request required: SPDY/3.1 or WebSocket");
      if (!request.socket.destroyed) await route.respond(call, response);
    } catch (error) {
      const { code, headers, body } = this.#refusal(connection, error);
      if (response.headersSent) response.destroy();
      else response.writeHead(code, headers).end(body);
    }
  }

  async upgrade(connection: Connection, upgrade: Upgrade): Promise<void> {
    const { request, socket } = upgrade;
    try {
      const { route, call } = await this.#admit(connection, request);
      if ("respond" in route) throw new HttpError(400, "this path takes no Upgrade");
      if (call.stopping.aborted) throw new HttpError(503, messageOf(call.stopping.reason));
      if (!socket.destroyed) await route.stream(call, upgrade);
    } catch (error) {
      const { code, headers, body } = this.#refusal(connection, error, withoutYamlKeys);
      // Only an HttpError is sure to have come before the protocol was switched.
      if (!(error instanceof HttpError)) return connection.destroy();
      const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
      socket.end(`HTTP/1.1 ${code} ${STATUS_CODES[code]}\r\n${lines.join("")}\r\n${body}`, () => socket.destroy());
    }
  }

  async #admit({ node, stats, stopping }: Connection, request: IncomingMessage): Promise<{ route: Route; call: Call }> {
    const user = await this.#authenticator.authenticate(request);
    const { method = "", url = "" } = request;
    const { segments, query } = parseTarget(url);
    const found = findRoute(segments);
    // A WebSocket comes as a GET, and the right to read must not be one to run commands.
    const streams = found !== undefined && "stream" in found.route;
    await this.#authorizer.authorize(user, node.name, streams ? "create" : verbOf(method), segments);
    if (!found) throw new HttpError(404, "404 page not found");
    const methods = streams ? ["GET", "POST"] : ["GET"];
    if (!methods.includes(method)) throw new HttpError(405, "405: Method Not Allowed", { Allow: methods.join(", ") });
    return { route: found.route, call: { node, stats, params: found.params, query, stopping, log: this.#log } };
  }

  #refusal(
    { node }: Connection,
    error: unknown,
    word = (text: string): string => text,
  ): { code: number; headers: Record<string, string>; body: string } {
    const { code, headers, message } = error instanceof HttpError ? error : new HttpError(500, messageOf(error));
    this.#log[code === 500 ? "warn" : "debug"]({ node: node.name, code, error: message }, "refused a kubelet call");
    const body = word(message);
    return {
      code,
      body,
      headers: {
        ...headers,
        "Content-Type": "text/plain; charset=utf-8",
        "Content-Length": String(Buffer.byteLength(body)),
        "X-Content-Type-Options": "nosniff",
        // A stranger keeps no connection, and a caller that came before the client CA gets a new handshake.
        Connection: "close",
      },
    };
  }
}

/** Does not resolve `..`: authorization and routing see the same segments. */
function parseTarget(url: string): { segments: string[]; query: URLSearchParams } {
  const end = url.includes("?") ? url.indexOf("?") : url.length;
  try {
    const segments = url.slice(0, end).replace(/\/$/, "").split("/").slice(1).map(decodeURIComponent);
    return { segments, query: new URLSearchParams(url.slice(end)) };
  } catch {
    throw new HttpError(400, "the path has a malformed % escape");
  }
}

/** Kubernetes's client takes a refused upgrade whose text reads as a YAML map for an empty Status, and shows no cause. */
function withoutYamlKeys(text: string): string {
  return text.replaceAll(/:\s/g, "; ");
}
