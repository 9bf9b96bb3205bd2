import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { expect, onTestFinished, test } from "vitest";
import { dial } from "../../../src/host/dial.ts";
import { dismissAgent } from "../../../src/pods/supervisor/network/agent.ts";
import { NetworkNamespace } from "../../../src/pods/supervisor/network/namespace.ts";
import type { Connect } from "../../../src/probes/action-options.ts";

/** A listener of this host's accepts in order, so its first caller must be the one that comes after the attempt. */
async function expectNoCall(attempt: Connect) {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const first = once(server, "connection") as Promise<[Socket]>;
  const to = { host: "127.0.0.1", port: (server.address() as AddressInfo).port };
  await expect(attempt({ ...to, signal: AbortSignal.abort() })).rejects.toThrow("aborted");
  const later = connect(to);
  const [[accepted]] = await Promise.all([first, once(later, "connect")]);
  onTestFinished(() => {
    for (const socket of [accepted, later]) socket.destroy();
    server.close();
  });
  expect(accepted.remotePort).toBe(later.localPort);
}

test("a call that was given up before it began opens no connection", () => expectNoCall(dial));

test("a call from inside a pod that was given up does not reach the host's loopback", async () => {
  const namespace = await NetworkNamespace.create(tmpdir());
  onTestFinished(() => {
    namespace.close();
    dismissAgent();
  });
  await expectNoCall((to) => namespace.dial(to));
});
