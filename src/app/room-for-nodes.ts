import { readFileSync } from "node:fs";
import type { KubeletConfig } from "../config/config.ts";

/** For the connections to the API server and its calls to the nodes, the state folder, and Node.js itself. */
const otherDescriptors = 100;

/** Node.js has already raised it to the hard limit. */
function openFileLimit(): number {
  return Number(/^Max open files +(\d+)/m.exec(readFileSync("/proc/self/limits", "utf8"))?.[1] ?? Infinity);
}

/** Each node listens on a port of its own. Throws, with what to do, unless this process may open that many. */
export function requireDescriptors(nodes: number): string {
  const [limit, needed] = [openFileLimit(), nodes + otherDescriptors];
  if (limit >= needed) return `this user may open ${limit} files, and each node takes one`;
  throw new Error(
    `${nodes} nodes need ${needed} open files, and the limit is ${limit}: raise ulimit -n, or LimitNOFILE under systemd`,
  );
}

/** Refuses at once what would otherwise fail only after most of the nodes were registered. */
export function requireRoomForNodes(nodes: number, { first, last }: KubeletConfig["ports"]): void {
  if (nodes > last - first + 1) {
    throw new Error(`${nodes} nodes need a kubelet port each, and ${first}-${last} has too few: widen kubelet.ports`);
  }
  requireDescriptors(nodes);
}
