/** farlet's side of the calls that a hub beyond SSH passes on. */

import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { childController } from "../../../async/abort.ts";
import { sleep } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import { dial } from "../../../host/dial.ts";
import { ApiError } from "../../../kube/api/errors.ts";
import type { KubeClient } from "../../../kube/client/client.ts";
import type { Site } from "../../../site/site.ts";
import { relays, type Endpoint } from "../../protocol/hub.ts";

/** For each relay. More calls than these at one moment wait for a round trip. */
const waitingConnections = 4;
const retryMs = 200;

const readable = [
  "/version",
  "/api/v1/services",
  "/api/v1/namespaces",
  "/apis/discovery.k8s.io/v1",
  "/apis/discovery.k8s.io/v1/endpointslices",
  "/apis/networking.k8s.io/v1/servicecidrs",
];

/** The path to read, if it is one that kube-proxy and CoreDNS need. Whoever has the site's account gets no more. */
export function pathForHub(method: string | undefined, target: string, node: string): string | undefined {
  if (method !== "GET" || !node || !URL.canParse(target, "http://hub")) return undefined;
  const { pathname, searchParams } = new URL(target, "http://hub");
  if (pathname === "/api/v1/nodes") searchParams.set("fieldSelector", `metadata.name=${node}`);
  else if (!readable.includes(pathname) && pathname !== `/api/v1/nodes/${node}`) return undefined;
  return `${pathname}?${searchParams.toString()}`;
}

export interface HubCalls {
  site: Site;
  /** The hub's own. */
  folder: string;
  client: KubeClient;
  /** The node that kube-proxy serves. */
  node(): string;
  /** Where pods' calls go. Their TLS is their own, from end to end. */
  apiServer: Endpoint | undefined;
  signal: AbortSignal;
}

async function read(calls: HubCalls, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const answering = childController(calls.signal);
  response.once("close", () => answering.abort()).setHeader("content-type", "application/json");
  try {
    const path = pathForHub(request.method, request.url ?? "", calls.node());
    if (!path) throw new ApiError({ code: 403, reason: "Forbidden", message: "a hub may not do that" });
    const body = await calls.client.readPath(path, { signal: answering.signal });
    response.flushHeaders();
    await pipeline(body, response);
  } catch (error) {
    if (response.headersSent) return;
    const { code = 503, reason = "ServiceUnavailable" } = error instanceof ApiError ? error : {};
    const status = { apiVersion: "v1", kind: "Status", status: "Failure", code, reason, message: messageOf(error) };
    response.writeHead(code).end(JSON.stringify(status));
  }
}

async function keepWaiting(
  { site, folder, signal }: HubCalls,
  name: string,
  serve: (call: Duplex) => void,
): Promise<void> {
  while (!signal.aborted) {
    const call = await site.dial({ folder, name }, signal).catch(() => undefined);
    if (call) await new Promise((resolve) => call.once("readable", resolve).once("close", resolve));
    if (call && !call.destroyed && call.read(1)) serve(call);
    else await sleep((call?.destroy(), retryMs), signal);
  }
}

/** Until the signal aborts. */
export function carryHubCalls(calls: HubCalls): void {
  const { apiServer, signal } = calls;
  const reader = createServer((request, response) => void read(calls, request, response));
  async function toApiServer(call: Duplex, server: Endpoint): Promise<void> {
    const own = childController(signal);
    try {
      const api = await dial({ ...server, signal: own.signal, allowHalfOpen: true, noDelay: true, keepAlive: true });
      await Promise.all([pipeline(call, api), pipeline(api, call)]);
    } catch {
      // The pod sees its connection break, as on any network.
      call.destroy();
    }
    own.abort();
  }
  for (let count = 0; count < waitingConnections; count++) {
    void keepWaiting(calls, relays.reader.socket, (call) => reader.emit("connection", call));
    if (apiServer) void keepWaiting(calls, relays.api.socket, (call) => void toApiServer(call, apiServer));
  }
}
