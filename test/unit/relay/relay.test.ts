// Both ends of the relay's connection, with no API server between them. test/interop/relay.test.ts has the whole way.

import { randomBytes, randomInt } from "node:crypto";
import { once } from "node:events";
import { request } from "node:http";
import { connect, createServer, type Socket } from "node:net";
import { addAbortSignal } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { listen } from "../../../src/host/listen.ts";
import { RelayLink } from "../../../src/relay/link.ts";
import { parseMessage, relayProtocol, sessionLabel, type Owner } from "../../../src/relay/protocol.ts";
import { mostIdleSessions, Sessions } from "../../../src/relay/sessions.ts";
import { Switchboard } from "../../../src/relay/switchboard.ts";
import { silentLogger as log } from "../../../src/telemetry/log.ts";
import { eventually } from "../../support/eventually.ts";

const patient = { everyMs: 60_000, misses: 5 };
const [first, last] = [12_251, 12_253];

async function startRelay(heartbeat = patient) {
  const address = `127.${randomInt(1, 255)}.${randomInt(256)}.${randomInt(1, 255)}`;
  const causes: string[] = [];
  const sessions = new Sessions(address, heartbeat, (_, cause) => causes.push(cause));
  const switchboard = new Switchboard(address, { first, last }, log);
  const port = await sessions.listen(0);
  const ending = new AbortController();
  onTestFinished(async () => {
    ending.abort();
    await Promise.all([switchboard.follow([]), sessions.close()]);
  });

  function upgrade(protocol: string, localAddress = "127.0.0.1") {
    const headers = { connection: "Upgrade", upgrade: "SPDY/3.1", "x-stream-protocol-version": protocol };
    return new Promise<Socket>((resolve, reject) => {
      request({ host: address, port, localAddress, method: "POST", headers, agent: false })
        .on("upgrade", (_, socket, head) => (socket.unshift(head), resolve(socket.on("error", () => {}))))
        .on("response", (response) => void text(response).then((body) => reject(new Error(body))))
        .on("error", reject)
        .end();
    });
  }

  /** A farlet whose every node is served by `serve`. */
  async function farlet(serve: (socket: Socket) => void, ownBeat = patient, to = upgrade) {
    const server = createServer((socket) => serve(socket.on("error", () => {})));
    onTestFinished(() => void server.close());
    const local = { address: "127.0.0.1", port: await listen(server, "127.0.0.1", 0) };
    const client = { connect: async (_, __, { protocol, signal }) => addAbortSignal(signal, await to(protocol)) };
    const link = new RelayLink({ client, namespace: "n", log, heartbeat: ownBeat });
    void link.run(ending.signal);
    await link.tried;
    const passage = (name: string) => link.passage(`nodes/${name}`);
    function claim(name: string, shownPort?: number) {
      const owner: Owner = `nodes/${name}`;
      link.publish(owner, local, ending.signal, () => {});
      const shown = shownPort ? { address, port: shownPort } : undefined;
      return { owner, session: sessions.get(passage(name).labels[sessionLabel]), shown };
    }
    const portOf = async (name: string) => {
      await eventually(() => passage(name).status).toBe("True");
      return passage(name).endpoint!.port;
    };
    return { claim, passage, portOf };
  }

  const call = (to: number) => connect({ host: address, port: to }).on("error", () => {});
  return { address, switchboard, causes, upgrade, farlet, call };
}

const says = (name: string) => (socket: Socket) => void socket.end(name);
const echo = (socket: Socket) => void socket.pipe(socket);

test("a port stays its node's while the farlet is away, and is never given to another", async () => {
  const { address, switchboard, farlet, call } = await startRelay();
  const [a, b] = [await farlet(says("a")), await farlet(says("b"))];
  const away = { owner: "nodes/a" as const, session: undefined, shown: { address, port: first } };
  await switchboard.follow([b.claim("new"), away, b.claim("greedy", first)]);
  expect([await b.portOf("new"), await b.portOf("greedy")]).toEqual([first + 1, first + 2]);
  expect(await text(call(first))).toBe("");

  await switchboard.follow([b.claim("new"), b.claim("greedy", first), a.claim("a", first), b.claim("late")]);
  expect([await text(call(first)), await text(call(first + 1))]).toEqual(["a", "b"]);
  await eventually(() => b.passage("late")).toMatchObject({ status: "False", reason: "NoPortLeft" });

  await switchboard.follow([b.claim("new"), a.claim("a", first), b.claim("late")]);
  expect(await b.portOf("late")).toBe(first + 2);
});

test("a node that moves to another farlet keeps its port, and loses its connections", async () => {
  const { switchboard, farlet, call } = await startRelay();
  const [a, b] = [await farlet(echo), await farlet(says("b"))];
  await switchboard.follow([a.claim("n")]);
  const port = await a.portOf("n");
  const kept = call(port);
  kept.write("?");
  await once(kept, "data");

  await switchboard.follow([b.claim("n", port)]);
  await eventually(() => kept.closed).toBe(true);
  expect(await text(call(port))).toBe("b");
  await eventually(() => a.passage("n").endpoint).toBeUndefined();
});

test("a caller that reads nothing holds up no other, and later gets every byte", async () => {
  const { switchboard, farlet, call } = await startRelay();
  const bytes = randomBytes(20 * 2 ** 20);
  const a = await farlet((socket) => socket.end(bytes));
  await switchboard.follow([a.claim("n")]);
  const slow = call(first);
  await once(slow, "readable");
  expect((await buffer(call(first))).equals(bytes)).toBe(true);
  expect((await buffer(slow)).equals(bytes)).toBe(true);
});

test("callers that break off end their own calls, and not the session", async () => {
  const { switchboard, causes, farlet, call } = await startRelay();
  let open = 0;
  const a = await farlet((socket) => (open++, echo(socket.once("close", () => open--))));
  await switchboard.follow([a.claim("n")]);
  // An HTTP/2 server bears 1,000 resets.
  for (let round = 0; round < 24; round++) {
    const callers = Array.from({ length: 50 }, () => call(first));
    await Promise.all(callers.map((caller) => (caller.write("?"), once(caller, "data"))));
    for (const caller of callers) caller.resetAndDestroy();
  }
  await eventually(() => open).toBe(0);
  expect(causes).toEqual([]);
});

test("either end gives up a connection that is silent, and farlet calls again", async () => {
  const hasty = { everyMs: 20, misses: 3 };
  const { causes, upgrade, farlet } = await startRelay(hasty);
  await upgrade(relayProtocol);
  await eventually(() => causes).toEqual(["it was silent for 0.06 s"]);

  let calls = 0;
  const mute = createServer((socket) => (calls++, socket.on("error", () => {}).resume()));
  onTestFinished(() => void mute.close());
  const port = await listen(mute, "127.0.0.1", 0);
  const a = await farlet(echo, hasty, async () => connect({ host: "127.0.0.1", port }).on("error", () => {}));
  expect(a.passage("n")).toMatchObject({ status: "False", message: expect.stringContaining("it was silent") });
  await eventually(() => calls).toBeGreaterThan(1);
});

test("sessions without a node push out only their own kind, and other protocols are refused", async () => {
  const { switchboard, causes, upgrade, farlet, call } = await startRelay();
  const a = await farlet(says("a"));
  for (let count = 0; count < mostIdleSessions + 4; count++) (await upgrade(relayProtocol, "127.0.0.2")).resume();
  await eventually(() => causes).toHaveLength(5);
  await expect(upgrade("v2")).rejects.toThrow(`speaks only ${relayProtocol}`);
  (await upgrade(relayProtocol)).end("no HTTP/2 at all").resume();
  await eventually(() => causes).toHaveLength(7);

  await switchboard.follow([a.claim("n")]);
  expect(await text(call(first))).toBe("a");
});

test("a greeting is taken only with an IP address and an id that a label can hold", () => {
  const hello = (session: string, address: string) => parseMessage(JSON.stringify({ type: "hello", session, address }));
  const id = "0f".repeat(16);
  fc.assert(fc.property(fc.oneof(fc.ipV4(), fc.ipV6()), (address) => hello(id, address) !== undefined));
  fc.assert(fc.property(fc.string(), (any) => !hello(any, "10.0.0.1") && !hello(id, `${any}/`) && !parseMessage(any)));
});
