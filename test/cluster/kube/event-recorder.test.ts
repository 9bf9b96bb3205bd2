import { expect, test, vi } from "vitest";
import { events } from "../../../src/kube/api/resources.ts";
import { EventRecorder } from "../../../src/kube/runtime/event-recorder.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";
import { cluster } from "../../support/cluster.ts";
import { admin, background, clientWith, httpRelay, newNamespace, recordingLogger } from "./support.ts";

async function setUp(client = admin, options = {}) {
  const namespace = await newNamespace();
  const recorder = new EventRecorder(client, { component: "farlet", log: silentLogger, ...options });
  return {
    namespace,
    start: () => background((signal) => recorder.run(signal)),
    say: (message: string, name = "pod", type: "Normal" | "Warning" = "Normal") =>
      recorder.record({ apiVersion: "v1", kind: "Pod", namespace, name }, { type, reason: "Said", message, host: "n" }),
    written: async () => (await admin.list(events, { namespace })).items,
  };
}

test("repeats merge into one Event, which is made again once it has expired", async () => {
  const { namespace, start, say, written } = await setUp();
  start();
  say("hello");
  await expect.poll(written).toMatchObject([{ count: 1, source: { component: "farlet", host: "n" } }]);
  for (let repeat = 0; repeat < 100; repeat++) say("hello");
  await expect.poll(written).toMatchObject([{ count: 101 }]);
  expect(await cluster.kubectl(["events", "-n", namespace])).toMatch(/x101 over .*Normal +Said +Pod\/pod +hello/);
  await admin.delete(events, { namespace, name: (await written())[0]!.metadata.name! });
  say("hello");
  await expect.poll(written).toMatchObject([{ count: 102 }]);
});

test("each object has a budget for each type, which refills", async () => {
  let now = Date.now();
  const { start, say, written } = await setUp(admin, { now: () => now });
  for (let index = 0; index < 40; index++) say(`${index}`);
  say("warning", "pod", "Warning");
  say("other", "other");
  now += 300_000;
  say("refilled");
  start();
  const expected = [...Array.from({ length: 25 }, (_, index) => `${index}`), "warning", "other", "refilled"];
  await expect.poll(async () => (await written()).map(({ message }) => message!).sort()).toEqual(expected.sort());
});

test("long messages and names are cut", async () => {
  const { start, say, written } = await setUp();
  start();
  say("é".repeat(5000), "p".repeat(253));
  await expect.poll(written).toMatchObject([{ message: `${"é".repeat(510)}...` }]);
});

test("a backlog is written whole", async () => {
  const { start, say, written } = await setUp();
  for (let index = 0; index < 1200; index++) say("hello", `pod-${index}`);
  start();
  await expect.poll(async () => (await written()).length, { interval: 500 }).toBe(1200);
});

test("a Warning gets into a queue that is full of Normal events, and goes first", async () => {
  const client = await clientWith();
  const create = vi.spyOn(client, "create");
  const { namespace, start, say } = await setUp(client);
  for (let index = 0; index < 25_000; index++) say("hello", `pod-${index}`);
  say("trouble", "pod", "Warning");
  start();
  const warnings = async () => (await admin.list(events, { namespace, fieldSelector: "type=Warning" })).items;
  await expect.poll(warnings).toMatchObject([{ message: "trouble" }]);
  expect(create.mock.calls[0][1]).toMatchObject({ message: "trouble" });
});

test("an event outlasts an outage, and the refusals of a server that has just started", async () => {
  const relay = await httpRelay();
  const codes = [502, 502, 403];
  relay.intercept = (_, response) => codes.length > 0 && Boolean(response.writeHead(codes.shift()!).end());
  const { start, say, written } = await setUp(await clientWith(relay));
  start();
  say("hello");
  await expect.poll(written).toHaveLength(1);
});

test("what is queued at the stop is still sent", async () => {
  const relay = await httpRelay();
  const client = await clientWith(relay);
  const { start, say } = await setUp(client);
  await newNamespace(client);
  say("last words");
  await start().stop();
  await expect.poll(() => relay.seen.at(-1)).toMatch(/^POST .*events$/);
});

test("a flood is shed with one warning, and a hung server does not hold up the stop", async () => {
  const relay = await httpRelay();
  relay.intercept = () => true;
  const { log, lines } = recordingLogger();
  const { start, say } = await setUp(await clientWith(relay), { log });
  const { stop } = start();
  for (let index = 0; index < 30_000; index++) say("hello", `pod-${index}`);
  await expect.poll(() => relay.seen).toHaveLength(16);
  await stop();
  expect(lines).toEqual(["warn: events come faster than they can be written; dropping some"]);
});
