import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { buffer, text } from "node:stream/consumers";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { cluster } from "../../support/cluster.ts";
import { openChannels } from "../../support/kubelet-port.ts";
import { addNode, admin, startServer } from "./fixture.ts";

const ports = { echo: 7, count: 8, reset: 9, greet: 10, closed: 11 };
const services = new Map<number, (socket: Socket) => unknown>([
  [ports.echo, (socket) => socket.pipe(socket)],
  [
    ports.count,
    (socket) => {
      let count = 0;
      socket.on("data", (chunk) => (count += chunk.length)).on("end", () => socket.end(String(count)));
    },
  ],
  [ports.reset, (socket) => socket.once("data", () => socket.resetAndDestroy())],
  [ports.greet, (socket) => socket.resume().end("hello")],
]);
const listeners = new Map(
  [...services].map(([port, serve]) => [
    port,
    createServer({ allowHalfOpen: true }, (socket) => serve(socket.on("error", () => {}))).listen(0, "127.0.0.1"),
  ]),
);

const dialled: { socket: Socket; signal: AbortSignal }[] = [];
const namespace = await cluster.createNamespace("forward");
const server = await startServer();
const node = await addNode(server, namespace, {
  async portForward(_pod, port, signal) {
    const address = listeners.get(port)?.address() as { port: number } | undefined;
    if (!address) throw new Error("nothing listens there");
    const socket = connect({ host: "127.0.0.1", port: address.port, allowHalfOpen: true });
    dialled.push({ socket, signal });
    await once(socket, "connect");
    return socket;
  },
});
afterAll(async () => {
  await node.remove();
  await server.close();
  for (const listener of listeners.values()) listener.close();
});

const allFreed = () => dialled.every(({ socket, signal }) => socket.destroyed && signal.aborted);

async function forward(remote: number[], webSockets = true) {
  const args = ["port-forward", "--address=127.0.0.1", ...node.target, ...remote.map((port) => `:${port}`)];
  const child = cluster.spawnKubectl(args, { env: { KUBECTL_PORT_FORWARD_WEBSOCKETS: String(webSockets) } });
  onTestFinished(() => void child.kill("SIGKILL"));
  let output = "";
  child.stdout.on("data", (chunk) => (output += chunk));
  const local = (port: number) => Number(new RegExp(`:(\\d+) -> ${port}\n`).exec(output)?.[1]);
  await expect.poll(() => remote.every(local)).toBe(true);
  return { child, dial: (port: number) => connect({ host: "127.0.0.1", port: local(port), allowHalfOpen: true }) };
}

test.for([true, false])(
  "carries parallel connections, half-close and several ports (tunnelled: %s)",
  async (tunnelled) => {
    const { dial } = await forward([ports.echo, ports.count, ports.greet], tunnelled);
    const inputs = Array.from({ length: 8 }, (_, index) => randomBytes(index * 100_000));
    await Promise.all(
      inputs.map(async (input) => {
        const [echoed, counted] = await Promise.all([
          buffer(dial(ports.echo).end(input)),
          text(dial(ports.count).end(input)),
        ]);
        expect([echoed.equals(input), counted]).toEqual([true, String(input.length)]);
      }),
    );
    expect(await text(dial(ports.greet))).toBe("hello");
    await expect.poll(allFreed).toBe(true);
  },
);

test("outlasts a reset of one connection, and frees the rest when kubectl goes", async () => {
  const { dial, child } = await forward([ports.echo, ports.reset]);
  const doomed = dial(ports.reset);
  doomed.write("x");
  expect(await text(doomed)).toBe("");
  const socket = dial(ports.echo).on("error", () => {});
  socket.write("alive");
  expect(String((await once(socket, "data"))[0])).toBe("alive");
  child.kill("SIGKILL");
  await expect.poll(allFreed).toBe(true);
  socket.destroy();
});

test("tells kubectl why a dial failed", async () => {
  const { dial, child } = await forward([ports.closed]);
  const socket = dial(ports.closed).on("error", () => {});
  expect(await text(child.stderr)).toMatch(/error forwarding port 11 to pod .*: nothing listens there/);
  socket.destroy();
});

test("does not pass to a new pod of the same name", async () => {
  const { dial, child } = await forward([ports.echo]);
  node.pods[0] = { ...node.pod, metadata: { ...node.pod.metadata, uid: "another" } };
  onTestFinished(() => void (node.pods[0] = node.pod));
  const socket = dial(ports.echo).on("error", () => {});
  expect(await text(child.stderr)).toContain("does not exist");
  socket.destroy();
});

test.for(["v4.channel.k8s.io", "v4.base64.channel.k8s.io"])("forwards several ports over %s", async (protocol) => {
  const url = new URL(`/api/v1/namespaces/${namespace}/pods/${node.pod.metadata.name}/portforward`, cluster.server);
  const { send, read, socket } = await openChannels(`${url.href}?ports=${ports.echo},${ports.closed}`, protocol, admin);
  send(0, "hello");
  await expect.poll(() => read(0).toString()).toBe("\x07\x00hello");
  await expect.poll(() => read(3).toString()).toContain("\x0b\x00error forwarding port 11");
  socket.close();
  await expect.poll(allFreed).toBe(true);
});

test("a WebSocket closes when its last port has, and needs valid ports", async () => {
  const { name, uid } = node.pod.metadata;
  const open = (query: string) =>
    openChannels(`wss://127.0.0.1:${node.port}/portForward/${namespace}/${name}/${uid}?${query}`, undefined, admin);
  const { closed, read } = await open(`port=${ports.greet}`);
  expect([await closed, read(0).toString()]).toEqual([1000, "\x0a\x00hello"]);
  await expect(open("")).rejects.toThrow('400 query parameter "port" is required');
  await expect(open("port=7,65536")).rejects.toThrow('400 port "65536" is not');
});
