// The API server's way to pods, through its egress selector. A route would also serve farlet, and so hide a probe or a
// hook that is sent from the wrong namespace.

import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { messageOf } from "../../../src/data/errors.ts";
import { connected } from "../../../src/host/dial.ts";
import type { NetworkNamespace } from "../../../src/pods/supervisor/network/namespace.ts";

const socketPath = join(tmpdir(), "egress.sock");

/** With this flag, the API server calls nodes and pods through `serveEgress`. */
export function egressFlag() {
  const path = join(tmpdir(), "egress.json");
  const connection = { proxyProtocol: "HTTPConnect", transport: { uds: { udsName: socketPath } } };
  const selector = { apiVersion: "apiserver.k8s.io/v1beta1", kind: "EgressSelectorConfiguration" };
  writeFileSync(path, JSON.stringify({ ...selector, egressSelections: [{ name: "cluster", connection }] }));
  return `--egress-selector-config-file=${path}`;
}

/** Calls the node's address from here, and any other from the hub's namespace. */
export async function serveEgress(nodeAddress: string, hub: NetworkNamespace) {
  const stopping = new AbortController();
  async function relay(url: string | undefined, caller: Socket) {
    const { hostname: host, port } = new URL(`tcp://${url}`);
    const target = { host, port: Number(port), signal: AbortSignal.any([stopping.signal]) };
    caller.on("error", () => {});
    try {
      const callee = await (host === nodeAddress
        ? connected(connect({ ...target, allowHalfOpen: true }))
        : hub.dial(target));
      caller.write("HTTP/1.1 200 OK\r\n\r\n");
      pipeline(caller, callee, caller, () => {});
    } catch (error) {
      caller.end(`HTTP/1.1 502 ${messageOf(error)}\r\n\r\n`);
    }
  }
  const server = createServer().on("connect", ({ url }, caller: Socket) => void relay(url, caller));
  await once(server.listen(socketPath), "listening");
  return {
    stop() {
      stopping.abort();
      server.close();
    },
  };
}
