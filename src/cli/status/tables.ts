import { table } from "../table.ts";
import type { Report } from "./report.ts";

const mostWaiting = 50;

export function tablesOf({ nodes, leaders, waiting }: Report): string {
  const nodeRows = nodes.map(({ name, provider, status, cordoned, problem, network, owner, pods }) => [
    name,
    provider,
    cordoned ? `${status},SchedulingDisabled` : status,
    owner ?? "<none>",
    pods.ready,
    pods.waiting,
    pods.finished,
    [problem, network].flatMap((cause) => (cause ? `${cause.reason}: ${cause.message}` : [])).join("; ") ||
      (owner ? "ok" : "<unknown>"),
  ]);
  const waitingRows = waiting
    .slice(0, mostWaiting)
    .map((pod) => [
      `${pod.namespace}/${pod.name}`,
      pod.node ?? "<none>",
      pod.reason,
      pod.message || "<see its events>",
    ]);
  const more = waiting.length > mostWaiting ? `and ${waiting.length - mostWaiting} more, which -o json lists\n` : "";
  return [
    nodes.length > 0
      ? table([["NODE", "PROVIDER", "STATUS", "OWNER", "READY", "WAITING", "FINISHED", "BACKEND"], ...nodeRows])
      : "There are no nodes of farlet's.\n",
    leaders.length > 0 && table([["ROLE", "LEADER"], ...leaders.map(({ role, leader }) => [role, leader ?? "<none>"])]),
    waiting.length > 0 && table([["WAITING POD", "NODE", "REASON", "MESSAGE"], ...waitingRows]) + more,
  ]
    .filter(Boolean)
    .join("\n");
}
