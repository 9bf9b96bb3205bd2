import { once } from "node:events";
import { createServer } from "node:net";
import { Worker } from "node:worker_threads";
import { expect, onTestFinished, test } from "vitest";
import { NotRunError } from "../../../src/probes/actions.ts";
import { probeFromAfar } from "../../../src/providers/modules/probes.ts";
import { freePort, listenOnAnyPort } from "../../support/ports.ts";

const failureAt = (port: number) =>
  probeFromAfar(
    { httpGet: { port } },
    { podIP: "127.0.0.1", ports: [] },
    { purpose: "probe", signal: new AbortController().signal, timeoutSeconds: 1 },
  ).catch((error: unknown) => error);

test("a Java module fails its probe if it hangs or has closed its port", async () => {
  const mute = createServer((socket) => socket.on("error", () => {}).resume());
  onTestFinished(() => void mute.close());
  for (const port of [await listenOnAnyPort(mute), await freePort()]) {
    expect(await failureAt(port)).toMatchObject({ constructor: Error, message: expect.stringMatching(/^Get /) });
  }
});

test("a probe whose packets are dropped says nothing of the module", async () => {
  // Linux drops them once the queue of a port is full, as a firewall would.
  const source = `const server = require("node:net").createServer().listen({ host: "127.0.0.1", port: 0, backlog: 1 }, () => {
    require("node:worker_threads").parentPort.postMessage(server.address().port);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  })`;
  const host = new Worker(source, { eval: true });
  onTestFinished(() => void host.terminate());
  const [port] = await once(host, "message");
  const failures = await Promise.all([0, 1, 2].map(() => failureAt(port)));
  expect(failures).toEqual(failures.map(() => expect.any(NotRunError)));
});
