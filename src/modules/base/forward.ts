import {
  request as send,
  type Agent,
  type IncomingHttpHeaders,
  type IncomingMessage,
  type ServerResponse,
} from "node:http";
import { pipeline } from "node:stream";

export interface Target {
  agent: Agent;
  port: number;
  prefix: string;
}

/** Whether a request's target lies under a module's path, by whole segments. */
export function isUnder(prefix: string, url: string): boolean {
  return prefix === "/" ? url.startsWith("/") : url.startsWith(prefix) && /^([/?]|$)/.test(url.slice(prefix.length));
}

/** What the module sees of a target that lies under its path. */
export function pathWithin(prefix: string, url: string): string {
  return url.slice(prefix === "/" ? 0 : prefix.length).replace(/^\/?/, "/");
}

function without(headers: IncomingHttpHeaders, more: string): IncomingHttpHeaders {
  const names = ["connection", "keep-alive", "upgrade", more];
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !names.includes(name)));
}

/** Streams a request to a module's thread, and its answer back. */
export function forward(request: IncomingMessage, response: ServerResponse, { agent, port, prefix }: Target): void {
  const fail = (): void => {
    if (response.headersSent) response.destroy();
    else response.writeHead(502, { connection: "close" }).end("the module gave no answer\n");
  };
  try {
    const inner = send({
      agent,
      host: "127.0.0.1",
      port,
      method: request.method,
      path: pathWithin(prefix, request.url ?? ""),
      headers: { ...without(request.headers, "expect"), "x-forwarded-for": request.socket.remoteAddress ?? "" },
    });
    inner.on("error", fail);
    inner.on("response", (answer) => {
      try {
        response.writeHead(answer.statusCode ?? 502, without(answer.headers, "transfer-encoding"));
        if (answer.headers["content-length"] === undefined) response.flushHeaders();
        pipeline(answer, response, () => {});
      } catch {
        fail();
      }
    });
    response.once("close", () => {
      if (response.writableFinished && inner.writableEnded) return;
      // The client left, or the module answered before the body's end.
      request.unpipe(inner).resume();
      inner.destroy();
    });
    request.pipe(inner);
  } catch {
    fail();
  }
}
