import { getEventListeners } from "node:events";
import { createServer } from "node:net";
import { setImmediate } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { isConflict, isNotFound, NetworkError } from "../../../src/kube/api/errors.ts";
import { formatQuantity, parseQuantity } from "../../../src/kube/api/quantity.ts";
import { configMaps, namespaces, pods, type Resource, secrets } from "../../../src/kube/api/resources.ts";
import {
  admin,
  clientWith,
  customResource,
  httpRelay,
  listen,
  type Loose,
  newNamespace,
  recordingLogger,
  tcpRelay,
} from "./support.ts";

const namespace = await newNamespace();
const home = { name: namespace };

test("create, update, each kind of patch, and delete by UID", async () => {
  const ref = { namespace, name: "verbs" };
  expect(await admin.find(configMaps, ref)).toBeUndefined();
  const made = await admin.create(configMaps, { metadata: ref, data: { a: "ü" } });
  await expect(admin.create(configMaps, { metadata: ref })).rejects.toMatchObject({
    code: 409,
    reason: "AlreadyExists",
  });
  await admin.update(configMaps, { ...made, data: { ...made.data, b: "2" } });
  await expect(admin.update(configMaps, made)).rejects.toSatisfy(isConflict);
  await admin.patch(configMaps, ref, { data: { c: "3" } }, { type: "merge" });
  await admin.patch(configMaps, ref, { data: { d: "4" } }, { type: "strategic" });
  await admin.patch(configMaps, ref, [{ op: "remove", path: "/data/b" }], { type: "json" });
  expect((await admin.get(configMaps, ref)).data).toEqual({ a: "ü", c: "3", d: "4" });
  await expect(admin.delete(configMaps, ref, { uid: "another" })).rejects.toSatisfy(isConflict);
  await admin.delete(configMaps, ref, { uid: made.metadata!.uid });
  await expect(admin.get(configMaps, ref)).rejects.toSatisfy(isNotFound);
});

test("a pod's status and grace period", async () => {
  await expect
    .poll(() => admin.find({ ...configMaps, plural: "serviceaccounts" }, { namespace, name: "default" }))
    .toBeDefined();
  const ref = { namespace, name: "pod" };
  const spec = { nodeName: namespace, containers: [{ name: "c", image: "i" }] };
  await admin.create(pods, { metadata: ref, spec } as Loose);
  const status = { phase: "Running" };
  expect((await admin.patch(pods, ref, { status }, { type: "merge", subresource: "status" })).status).toMatchObject(
    status,
  );
  await admin.delete(pods, ref, { gracePeriodSeconds: 0 });
  expect(await admin.find(pods, ref)).toBeUndefined();
});

test("unknown fields survive a read and a write", async () => {
  const { things } = await customResource();
  const extra = { future: { list: [1, { deep: true }], time: "2030-01-01T00:00:00.123456Z" } };
  await admin.create(things, { metadata: { name: "a" }, ...extra });
  const [thing] = (await admin.list(things)).items;
  expect(await admin.update(things, { ...thing, added: 1 })).toMatchObject({ ...extra, added: 1 });
});

test("quantities are read and written as the server does", async () => {
  const quotas: Resource<Loose> = {
    apiVersion: "v1",
    kind: "ResourceQuota",
    plural: "resourcequotas",
    namespaced: true,
  };
  const texts = ["1.5Gi", "1024Mi", "0.5Ki", "1.953125Ki", "1000m", "2500m", "0.25", "12000k", "0", "1025Ki", "7Pi"];
  const hard = (values: string[]) => Object.fromEntries(values.map((value, index) => [`a.test/q${index}`, value]));
  const ours = texts.map((text) => formatQuantity(parseQuantity(text), text.endsWith("i") ? "binary" : "decimal"));
  const store = async (name: string, values: string[]) =>
    (await admin.create(quotas, { metadata: { namespace, name }, spec: { hard: hard(values) } })).spec.hard;
  const whole = (values: string[]) => values.filter((value) => parseQuantity(value) % 10n ** 9n === 0n);
  expect(await store("theirs", whole(texts))).toEqual(hard(whole(ours)));
  const cpu = { "requests.cpu": "0.25", "limits.cpu": "2.5" };
  const stored = await admin.create(quotas, { metadata: { namespace, name: "cpu" }, spec: { hard: cpu } });
  expect(ours).toEqual(expect.arrayContaining(Object.values(stored.spec.hard)));
});

test("a name cannot reach another path", async () => {
  expect(await admin.find(namespaces, { name: "default?x=#" })).toBeUndefined();
  for (const name of ["..", "default/status"])
    await expect(admin.get(namespaces, { name })).rejects.toThrow("cannot be");
  await expect(admin.delete(configMaps, { namespace, name: "" })).rejects.toThrow("has no name");
  await expect(admin.get(configMaps, { name: "a" })).rejects.toThrow("has no namespace");
});

test("a list is read in pages, and its items have a kind", async () => {
  for (const name of "abcde") await admin.create(secrets, { metadata: { namespace, name, labels: { name } } });
  const relay = await httpRelay();
  const { items } = await (
    await clientWith(relay)
  ).list(secrets, { namespace, labelSelector: "name != b", pageSize: 2 });
  expect(items.map((item) => `${item.apiVersion} ${item.kind} ${item.metadata!.name}`)).toEqual(
    ["a", "c", "d", "e"].map((name) => `v1 Secret ${name}`),
  );
  expect(relay.seen).toHaveLength(2);
});

test("a gateway's 404 is not absence, and strange or huge answers are refused", async () => {
  const relay = await httpRelay();
  const client = await clientWith(relay, { maxBodyBytes: 100 });
  await expect(client.get(namespaces, home)).rejects.toThrow("larger than 100 bytes");
  relay.intercept = (_, response) => Boolean(response.writeHead(404).end("no such\nroute"));
  await expect(client.find(namespaces, home)).rejects.toThrow("answered 404: no such route");
  relay.intercept = (_, response) => Boolean(response.end("<html>"));
  await expect(client.find(namespaces, home)).rejects.toThrow("not a JSON object");
});

test("429 is retried after Retry-After, a few times, and never past the deadline", async () => {
  const relay = await httpRelay();
  const client = await clientWith(relay);
  const times: number[] = [];
  const throttle = (seconds: number, count: number) => {
    relay.seen.length = 0;
    relay.intercept = (_, response) => {
      times.push(performance.now());
      return count-- > 0 && Boolean(response.writeHead(429, { "retry-after": seconds }).end());
    };
  };
  throttle(1, 1);
  await client.create(configMaps, { metadata: { namespace, name: "throttled" } });
  expect(times[1]! - times[0]!).toBeGreaterThan(990);
  throttle(0, Infinity);
  await expect(client.get(namespaces, home)).rejects.toMatchObject({ code: 429 });
  expect(relay.seen).toHaveLength(6);
  throttle(3600, Infinity);
  await expect(client.get(namespaces, home)).rejects.toMatchObject({ code: 429, retryAfterMs: 3_600_000 });
});

test("when a kept-alive socket closes, only what is safe is sent again", async () => {
  const relay = await httpRelay();
  const client = await clientWith(relay);
  const closeNext = () => {
    relay.seen.length = 0;
    relay.intercept = () => relay.seen.length === 1 && (relay.cut(), true);
  };
  const made = await client.create(configMaps, { metadata: { namespace, name: "stale" } });
  closeNext();
  await client.update(configMaps, made);
  expect(relay.seen).toHaveLength(2);
  closeNext();
  await expect(client.create(configMaps, { metadata: { namespace, generateName: "x" } })).rejects.toThrow(NetworkError);
  expect(relay.seen).toHaveLength(1);
});

test("after a pause, in which the server has closed its sockets unseen, a create gets a new one", async ({
  onTestFinished,
}) => {
  const relay = await httpRelay();
  const client = await clientWith(relay);
  await client.get(namespaces, home);
  // The socket returns to the pool a turn later.
  await setImmediate();
  onTestFinished(() => void vi.useRealTimers());
  vi.setSystemTime(Date.now() + 100_000);
  relay.cut();
  const made = await client.create(configMaps, { metadata: { namespace, generateName: "paused-" } });
  expect(made.metadata!.name).toMatch(/^paused-/);
});

test("heartbeats pass a full queue, and one abort ends every call", async () => {
  const relay = await httpRelay();
  relay.intercept = (request) => request.url.endsWith("/hang");
  const client = await clientWith(relay, { limits: { normal: 3 } });
  const stop = new AbortController();
  const calls = Array.from({ length: 100 }, () =>
    client.get(namespaces, { name: "hang" }, stop).catch((error) => error),
  );
  await expect.poll(() => relay.seen.length).toBe(3);
  await client.get(namespaces, home, { priority: "heartbeat" });
  expect(relay.seen).toHaveLength(4);
  expect(getEventListeners(stop.signal, "abort")).toHaveLength(1);
  stop.abort();
  expect(new Set(await Promise.all(calls))).toEqual(new Set([stop.signal.reason]));
  await client.get(namespaces, home);
});

test("waiting for a place does not use up a request's time", async () => {
  const relay = await httpRelay();
  relay.intercept = () => true;
  const client = await clientWith(relay, { limits: { normal: 1 } });
  const began = performance.now();
  await Promise.allSettled([300, 500].map((timeoutMs) => client.get(namespaces, home, { timeoutMs })));
  expect(performance.now() - began).toBeGreaterThan(700);
});

test("a refusal and a timeout each read as one line, logged once", async () => {
  const server = createServer();
  const { address } = await listen(server);
  const { log, lines } = recordingLogger();
  const entries = { cluster: { server: `https://${address}` } };
  const prefix = `cannot reach the API server at https://${address}`;
  const slow = (await clientWith(entries)).get(namespaces, home, { timeoutMs: 100 });
  await expect(slow).rejects.toThrow(`${prefix}: no answer within 0.1 s`);
  server.close();
  const client = await clientWith(entries, { log });
  await expect(client.get(namespaces, home)).rejects.toThrow(`${prefix}: connection refused`);
  await expect(client.localAddress()).rejects.toThrow(`${prefix}: connection refused`);
  expect(lines).toEqual([`warn: ${prefix}: connection refused`]);
});

test("localAddress, and close", async () => {
  const client = await clientWith();
  expect(await client.localAddress()).toBe("127.0.0.1");
  const pending = client.get(namespaces, home);
  client.close();
  await expect(pending).rejects.toThrow("the client is closed");
  await expect(client.get(namespaces, home)).rejects.toThrow("the client is closed");
});

test("closing at any step of a handshake is safe, and leaves no socket", async () => {
  const relay = await tcpRelay();
  for (let round = 0; round < 40; round++) {
    const client = await clientWith(relay);
    await client.localAddress();
    const pending = client.get(namespaces, home).catch(() => {});
    for (let turn = 0; turn < round % 10; turn++) await setImmediate();
    client.close();
    await pending;
  }
  await expect.poll(() => relay.sockets.size).toBe(0);
});
