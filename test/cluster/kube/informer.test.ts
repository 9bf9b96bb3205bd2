import { expect, onTestFinished, test } from "vitest";
import { isGone } from "../../../src/kube/api/errors.ts";
import { type Resource, secrets } from "../../../src/kube/api/resources.ts";
import { KubeClient } from "../../../src/kube/client/client.ts";
import { loadConnection } from "../../../src/kube/client/connection/load.ts";
import { Informer, type InformerOptions } from "../../../src/kube/runtime/informer.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";
import { ownCluster, uniqueName } from "../../support/cluster.ts";
import {
  admin,
  background,
  clientCertificate,
  clientWith,
  customResource,
  httpRelay,
  type Loose,
  newNamespace,
  recordingLogger,
  tcpRelay,
} from "./support.ts";

function observe(client: KubeClient, resource: Resource<Loose>, options: Partial<InformerOptions<Loose>>) {
  const told: string[] = [];
  const errors: Error[] = [];
  const informer = new Informer(client, resource, {
    log: silentLogger,
    onChange: (object, previous) => told.push(`${previous ? "changed" : "added"} ${object.metadata.name}`),
    onDelete: (object) => told.push(`deleted ${object.metadata.name}`),
    onError: (error) => errors.push(error as Error),
    ...options,
  });
  return { informer, told, errors, ...background((signal) => informer.run(signal)) };
}

const add = (namespace: string, name: string, client = admin) =>
  client.create(secrets, { metadata: { namespace, name } });
const touch = [{ metadata: { labels: { touched: "yes" } } }, { type: "merge" }] as const;

test("follows changes, stores before it tells, and outlives a handler's throw", async () => {
  const namespace = await newNamespace();
  for (const name of "abc") await admin.create(secrets, { metadata: { namespace, name }, stringData: { k: "v" } });
  const { log, lines } = recordingLogger();
  const stored: boolean[] = [];
  const { informer, told } = observe(admin, secrets, {
    namespace,
    log,
    pageSize: 2,
    transform: (secret) => ({ ...secret, data: undefined }),
    onChange: (object) => {
      stored.push(informer.get(object.metadata) === object);
      throw new Error("a bug");
    },
  });
  expect(informer.hasSynced).toBe(false);
  await informer.synced;
  expect([informer.hasSynced, stored.length]).toEqual([true, 3]);
  await admin.patch(secrets, { namespace, name: "a" }, ...touch);
  await admin.delete(secrets, { namespace, name: "b" });
  await expect.poll(() => told).toEqual(["deleted b"]);
  expect(stored).toEqual([true, true, true, true]);
  expect(lines).toEqual(Array(4).fill("error: a watch handler failed"));
  expect(informer.get({ namespace, name: "a" }).metadata.labels).toEqual({ touched: "yes" });
  expect(JSON.stringify(informer.values())).not.toMatch(/managedFields|"data"/);
});

test("after a real 410 it relists, no older than before, and tells only what differs", async () => {
  const { things, dropHistory } = await customResource();
  const make = (name: string) => admin.create(things, { metadata: { name } });
  for (const name of ["changed", "replaced", "same", "vanished"]) await make(name);
  const relay = await httpRelay();
  const { told, errors } = observe(await clientWith(relay), things, { fromWatchCache: true, watchTimeoutSeconds: 1 });
  await expect.poll(() => told).toHaveLength(4);
  const { resourceVersion } = await admin.list(things);
  told.length = 0;
  let resume!: () => void;
  const resumed = new Promise<void>((resolve) => (resume = resolve));
  // A watch that is cut is followed by a list anyway, so this one runs its time, and the next is held.
  await new Promise<void>((held) => (relay.intercept = () => (held(), resumed)));

  await admin.patch(things, { name: "changed" }, ...touch);
  for (const name of ["replaced", "vanished"]) await admin.delete(things, { name });
  await make("replaced");
  await dropHistory();
  const probe = () => admin.watch(things, { resourceVersion, timeoutSeconds: 1, onEvent() {} }).catch(isGone);
  await expect.poll(probe).toBe(true);
  resume();

  await expect.poll(() => told).toEqual(["deleted vanished", "changed changed", "deleted replaced", "added replaced"]);
  expect(errors.some(isGone)).toBe(true);
  const lists = relay.seen.filter((line) => !line.includes("watch="));
  expect(lists[0]).toContain("resourceVersion=0&");
  expect(lists.at(-1)).toMatch(/resourceVersion=[1-9]\d*&resourceVersionMatch=NotOlderThan/);
});

test("a list whose continue token expires starts again in one piece", async () => {
  const flags = { apiServer: ["--watch-cache=false", "--etcd-compaction-interval=300ms"] };
  const own = await ownCluster({ components: [], flags });
  onTestFinished(() => own.stop());
  const direct = new KubeClient(await loadConnection({ kubeconfig: own.kubeconfig }), { log: silentLogger });
  onTestFinished(() => direct.close());
  const namespace = await newNamespace(direct);
  for (const name of "abc") await add(namespace, name, direct);
  const user = await clientCertificate("master", ["system:masters"], own.authority);
  const relay = await httpRelay({ server: own.server, ca: own.authority.cert, user });
  relay.intercept = async ({ url }) => {
    if (!url.includes("continue=")) return;
    await expect.poll(async () => (await own.tryKubectl(["get", "--raw", url])).stderr).toContain("Expired");
  };
  const { informer, told } = observe(await clientWith(relay), secrets, { namespace, pageSize: 2 });
  await informer.synced;
  expect(told).toEqual(["added a", "added b", "added c"]);
  expect(relay.seen[2]).toBe(`GET /api/v1/namespaces/${namespace}/secrets`);
});

test("a watch that the server ends goes on from its bookmark, without a list", async () => {
  const [namespace, other] = [await newNamespace(), await newNamespace()];
  const relay = await httpRelay();
  const { informer, errors } = observe(await clientWith(relay), secrets, { namespace, watchTimeoutSeconds: 4 });
  await informer.synced;
  const elsewhere = Number((await add(other, "unseen")).metadata!.resourceVersion);
  const version = () => Number(/resourceVersion=(\d+)/.exec(relay.seen.at(-1)!)?.[1]);
  // The server sends no bookmark unless something changes while the watch is open.
  const churn = () => add(other, uniqueName("unseen")).then(version);
  await expect.poll(churn, { interval: 300 }).toBeGreaterThanOrEqual(elsewhere);
  expect(relay.seen.filter((line) => !line.includes("watch="))).toHaveLength(1);
  expect(errors).toEqual([]);
});

test("a watch that a busy server turns away is tried again without a list", async () => {
  const namespace = await newNamespace();
  const relay = await httpRelay();
  relay.intercept = ({ url }, response) =>
    url.includes("watch=") && Boolean(response.writeHead(429, { "retry-after": "0" }).end());
  const { errors, told } = observe(await clientWith(relay), secrets, { namespace });
  await expect.poll(() => errors.length).toBeGreaterThanOrEqual(1);
  relay.intercept = undefined;
  await add(namespace, "a");
  await expect.poll(() => told).toEqual(["added a"]);
  expect(relay.seen.filter((line) => !line.includes("watch="))).toHaveLength(1);
});

test("a silent link is noticed by PING", async () => {
  const namespace = await newNamespace();
  const relay = await tcpRelay();
  const { informer, told, errors } = observe(await clientWith(relay, { pingIntervalMs: 500 }), secrets, { namespace });
  await informer.synced;
  await add(namespace, "before");
  await expect.poll(() => told).toHaveLength(1);
  relay.silence();
  await add(namespace, "after");
  await expect.poll(() => told).toEqual(["added before", "added after"]);
  expect(errors[0].message).toContain("the link is silent");
});

test("without HTTP/2 watches work, and a silent one is noticed when it overruns", async () => {
  const namespace = await newNamespace();
  const relay = await httpRelay({ h2: false });
  relay.intercept = (_, response) => relay.seen.length === 2 && (response.write("\n"), true);
  const { informer, told, errors } = observe(await clientWith(relay), secrets, { namespace, watchTimeoutSeconds: 1 });
  await informer.synced;
  await add(namespace, "a");
  await expect.poll(() => told).toEqual(["added a"]);
  expect(errors[0].message).toContain("a watch fell silent");
});

test("300 watches share a few connections, and an outage is two lines of log", async () => {
  const namespace = await newNamespace();
  const relay = await tcpRelay();
  const { log, lines } = recordingLogger();
  const client = await clientWith(relay, { log, limits: { normal: 4 } });
  const all = Array.from({ length: 300 }, () => observe(client, secrets, { namespace, log, fromWatchCache: true }));
  await add(namespace, "a");
  await Promise.all(all.map(({ informer }) => informer.synced));
  await add(namespace, "b");
  await expect.poll(() => all.every(({ told }) => told.length === 2)).toBe(true);
  expect(relay.sockets.size).toBeLessThanOrEqual(4 + 3);
  relay.down();
  await expect.poll(() => all.every(({ errors }) => errors.length >= 2)).toBe(true);
  await add(namespace, "c");
  relay.up();
  await expect.poll(() => all.every(({ told }) => told.length === 3)).toBe(true);
  expect(lines).toEqual([expect.stringMatching(/^warn: cannot reach/), "info: the API server is reachable again"]);
});

test("a refusal that many informers meet is logged once, and so is its end", async () => {
  const namespace = await newNamespace();
  const relay = await httpRelay();
  relay.intercept = (_, response) => Boolean(response.writeHead(403).end());
  const { log, lines } = recordingLogger();
  const client = await clientWith(relay, { log });
  const all = Array.from({ length: 5 }, () => observe(client, secrets, { namespace, log }));
  await expect.poll(() => all.every(({ errors }) => errors.length >= 2)).toBe(true);
  relay.intercept = undefined;
  await expect.poll(() => lines).toEqual(["warn: cannot watch secrets; retrying", "info: can watch secrets again"]);
});
