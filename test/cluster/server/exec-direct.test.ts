import { once } from "node:events";
import { request } from "node:https";
import type { Duplex } from "node:stream";
import { afterAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { maxMessageBytes } from "../../../src/kubelet/server/streams/websocket/transport.ts";
import { cluster } from "../../support/cluster.ts";
import { callerOptions, callKubelet, openChannels } from "../../support/kubelet-port.ts";
import { control, data, serverFrames, streamOpener, u32 } from "../../unit/server/spdy-frames.ts";
import { addNode, admin, execProcess, nextExec, stalled, startServer } from "./fixture.ts";

const namespace = await cluster.createNamespace("exec");
const server = await startServer();
const node = await addNode(server, namespace);
const mebibyte = 1 << 20;
afterAll(async () => {
  await node.remove();
  await server.close();
});
beforeEach(() => {
  Object.assign(node.streams, { exec: execProcess, attach: undefined });
});

function direct(query: string, protocol: string | undefined, path = `exec/${node.path}`) {
  return openChannels(`wss://127.0.0.1:${node.port}/${path}?${query}`, protocol, admin);
}

/** A SPDY exec straight to the port, with the streams opened as 1, 3, 5 and so on. */
async function directSpdy(query: string, types: string[], protocol = "v4.channel.k8s.io") {
  const headers = { Connection: "Upgrade", Upgrade: "SPDY/3.1", "X-Stream-Protocol-Version": protocol };
  const target = { host: "127.0.0.1", port: node.port, method: "POST", path: `/exec/${node.path}?${query}` };
  const [, socket] = (await once(
    request({ ...target, ...callerOptions(admin, headers) }).end(),
    "upgrade",
  )) as Duplex[];
  onTestFinished(() => void socket!.destroy());
  const received: Buffer[] = [];
  socket!.on("data", (chunk) => received.push(chunk)).on("error", () => {});
  const open = streamOpener();
  for (const [index, streamtype] of types.entries()) socket!.write(await open(2 * index + 1, { streamtype }));
  const read = (id: number) =>
    serverFrames(Buffer.concat(received))
      .flatMap((frame) => (frame.type === 0 && frame.id === id ? [frame.body.toString()] : []))
      .join("");
  return { socket: socket!, read };
}

const cat = "command=cat&input=1&output=1";

test("v5 ends the input, on the path with a UID", async () => {
  const { name, uid } = node.pod.metadata;
  const exec = await direct(cat, "v5.channel.k8s.io", `exec/${namespace}/${name}/${uid}/main`);
  exec.send(0, "hello");
  exec.socket.send(Buffer.of(255, 0));
  expect(await exec.closed).toBe(1000);
  expect(exec.messages.map(({ channel, data: bytes }) => `${channel} ${bytes.toString()}`)).toEqual([
    "1 ",
    "1 hello",
    '3 {"metadata":{},"status":"Success"}',
  ]);
  await expect(direct(cat, undefined, `exec/${namespace}/${name}/other/main`)).rejects.toThrow(
    /^404 pod .* does not exist/,
  );
});

test.for([undefined, "channel.k8s.io", "base64.channel.k8s.io"])(
  "WebSocket %s reports in plain text",
  async (protocol) => {
    const failed = await direct("command=false&output=1", protocol);
    const passed = await direct("command=echo&output=1", protocol);
    await Promise.all([failed.closed, passed.closed]);
    expect(failed.read(3).toString()).toBe("command terminated with non-zero exit code: 1");
    expect([passed.read(1).toString(), passed.read(3).toString()]).toEqual(["\n", ""]);
  },
);

test("SPDY v2 reports in plain text, and waits for no resize stream", async () => {
  const { read } = await directSpdy("command=false&output=1&tty=1", ["error", "stdout"], "v2.channel.k8s.io");
  await expect.poll(() => read(1)).toBe("command terminated with non-zero exit code: 1");
});

test("a bad request is refused before the upgrade", async () => {
  await expect(direct("command=x", undefined)).rejects.toThrow(/^400 you must specify at least 1 of/);
  await expect(direct("output=1", undefined)).rejects.toThrow(/^400 you must specify a command/);
  await expect(direct(cat, "v9.channel.k8s.io")).rejects.toThrow(/^400 .*v5.channel.k8s.io/);
  await expect(direct(cat, undefined, `attach/${node.path}`)).rejects.toThrow(
    "400 provider test does not support attach",
  );
  const call = (headers = {}) =>
    callKubelet(node.port, `/exec/${node.path}?${cat}`, admin, { method: "POST", headers });
  const spdy = { Connection: "Upgrade", Upgrade: "SPDY/3.1" };
  expect(await call()).toMatchObject({ code: 400, body: expect.stringContaining("Upgrade request required") });
  expect(await call(spdy)).toMatchObject({ code: 400, body: expect.stringContaining("X-Stream-Protocol-Version") });
  expect(await call({ ...spdy, "X-Stream-Protocol-Version": "v9" })).toMatchObject({ code: 403 });
});

test("a malformed frame ends only its own connection", async () => {
  const bystander = await direct(cat, "v4.channel.k8s.io");
  const badBlock = control(1, Buffer.concat([u32(7), Buffer.alloc(6), Buffer.alloc(20, 255)]));
  for (const frame of [control(99, u32(0)), control(6, Buffer.of(1)), badBlock, data(0, Buffer.of(1))]) {
    const started = nextExec(node);
    const { socket } = await directSpdy(cat, ["error", "stdin", "stdout"]);
    const { signal } = await started;
    socket.write(frame);
    await expect.poll(() => socket.destroyed && signal.aborted).toBe(true);
  }
  for (const [protocol, message] of [
    ["v4.base64.channel.k8s.io", "0!!!!"],
    ["v5.channel.k8s.io", Buffer.of(255)],
    ["v4.channel.k8s.io", Buffer.alloc(maxMessageBytes + 1)],
  ] as const) {
    const exec = await direct(cat, protocol);
    exec.socket.send(message);
    expect(await exec.closed).not.toBe(1000);
  }
  bystander.send(0, "still here");
  await expect.poll(() => bystander.read(1).toString()).toBe("still here");
  bystander.socket.close();
});

test.for(["SPDY", "WebSocket"])("unread input over %s is held back, and its sender's going is seen", async (kind) => {
  const started = nextExec(node);
  const much = Buffer.alloc(mebibyte);
  let leave;
  if (kind === "SPDY") {
    const { socket } = await directSpdy(cat, ["error", "stdin", "stdout"]);
    for (let count = 0; count < 30; count++) socket.write(data(3, much));
    leave = () => socket.destroy();
  } else {
    const exec = await direct(cat, "v4.channel.k8s.io");
    for (let count = 0; count < 30; count++) exec.send(0, much);
    leave = () => exec.socket.terminate();
  }
  const { stdin, signal } = await started;
  await expect.poll(stalled(() => stdin!.readableLength)).toBe(true);
  expect(stdin!.readableLength).toBeLessThanOrEqual(2 * mebibyte);
  leave();
  await expect.poll(() => signal.aborted).toBe(true);
});

test("a WebSocket that is not read holds the backend back, and one that pings is answered", async () => {
  const started = nextExec(node);
  const exec = await direct(cat, "v4.channel.k8s.io");
  await once((exec.socket.ping(), exec.socket), "pong");
  exec.socket.pause();
  const { stdout } = await started;
  let written = 0;
  const write = () => written++ < 500 && stdout!.write(Buffer.alloc(mebibyte), (error) => error || write());
  write();
  await expect.poll(stalled(() => written)).toBe(true);
  expect(written).toBeLessThan(100);
  exec.socket.terminate();
});
