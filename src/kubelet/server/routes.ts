import type { ServerResponse } from "node:http";
import type { Call } from "./call.ts";
import { containerLogs } from "./logs/container-logs.ts";
import { formatResourceMetrics, prometheusText } from "./stats/resource-metrics.ts";
import { formatSummary } from "./stats/summary.ts";
import { portForward } from "./streams/port-forward.ts";
import { attach, exec } from "./streams/remote-command.ts";
import type { Upgrade } from "./streams/session.ts";

/** A route answers a GET, or takes over the connection of a GET or POST. It refuses by throwing an `HttpError`. */
export type Route =
  | { path: string; respond(call: Call, response: ServerResponse): Promise<void> | void }
  | { path: string; stream(call: Call, upgrade: Upgrade): Promise<void> };

const routes: Route[] = [
  { path: "healthz", respond: (_, response) => send(response, "text/plain; charset=utf-8", "ok") },
  { path: "pods", respond: pods },
  { path: "stats/summary", respond: summary },
  { path: "metrics/resource", respond: resourceMetrics },
  { path: "containerLogs/:namespace/:pod/:container", respond: containerLogs },
  { path: "exec/:namespace/:pod/:container", stream: exec },
  { path: "exec/:namespace/:pod/:uid/:container", stream: exec },
  { path: "attach/:namespace/:pod/:container", stream: attach },
  { path: "attach/:namespace/:pod/:uid/:container", stream: attach },
  { path: "portForward/:namespace/:pod", stream: portForward },
  { path: "portForward/:namespace/:pod/:uid", stream: portForward },
];

export function findRoute(segments: string[]): { route: Route; params: Call["params"] } | undefined {
  for (const route of routes) {
    const parts = route.path.split("/");
    if (parts.length !== segments.length) continue;
    if (!parts.every((part, index) => part.startsWith(":") || part === segments[index])) continue;
    const named = parts.flatMap((part, index) =>
      part.startsWith(":") ? [[part.slice(1), segments[index]] as const] : [],
    );
    return { route, params: Object.fromEntries(named) };
  }
  return undefined;
}

function pods({ node }: Call, response: ServerResponse): void {
  const list = { kind: "PodList", apiVersion: "v1", metadata: {}, items: node.pods() };
  send(response, "application/json", JSON.stringify(list));
}

async function summary({ stats }: Call, response: ServerResponse): Promise<void> {
  send(response, "application/json", formatSummary(await stats.collect()));
}

async function resourceMetrics({ stats }: Call, response: ServerResponse): Promise<void> {
  send(response, prometheusText, formatResourceMetrics(await stats.collect()));
}

function send(response: ServerResponse, type: string, body: string): void {
  response.setHeader("Content-Type", type).end(body);
}
