import { expect, test } from "vitest";
import { leases, namespaces } from "../../../src/kube/api/resources.ts";
import { microTimestamp } from "../../../src/kube/api/time.ts";
import { heldLeases } from "../../../src/kube/runtime/held-leases.ts";
import { LeaseHolder, LeaseLostError } from "../../../src/kube/runtime/lease.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";
import { admin, background, clientWith, httpRelay, newNamespace, recordingLogger, tcpRelay } from "./support.ts";

const namespace = await newNamespace();
const { signal } = new AbortController();
const holder = (name: string, identity: string, durationMs: number, client = admin, log = silentLogger) =>
  new LeaseHolder(client, { namespace, name, identity, durationMs, log });
const read = (name: string) => admin.find(leases, { namespace, name });

test("an absent, own or released Lease is taken at once", async () => {
  const hour = 3_600_000;
  const first = holder("free", "a", hour);
  await first.acquire(signal);
  await holder("free", "a", hour).acquire(signal);
  await first.release();
  await holder("free", "b", hour).acquire(signal);
  await first.release();
  expect((await read("free"))?.spec).toMatchObject({
    holderIdentity: "b",
    leaseDurationSeconds: 3600,
    leaseTransitions: 1,
  });
});

test("another's Lease is waited for by our own clock, whatever times it holds", async () => {
  const spec = { holderIdentity: "a", leaseDurationSeconds: 1, renewTime: "2001-01-01T00:00:00.000000Z" };
  await admin.create(leases, { metadata: { namespace, name: "taken" }, spec });
  const { log, lines } = recordingLogger();
  const began = performance.now();
  await holder("taken", "b", 400, admin, log).acquire(signal);
  expect(performance.now() - began).toBeGreaterThanOrEqual(1000);
  expect((await read("taken"))?.spec?.holderIdentity).toBe("b");
  expect(lines).toEqual(["warn: another process holds this Lease; waiting"]);
});

test("a Lease that changes between looks is never taken, and an abort ends the wait", async () => {
  const owner = holder("live", "a", 1000);
  await owner.acquire(signal);
  const relay = await httpRelay();
  relay.intercept = () => owner.acquire(signal);
  const stop = new AbortController();
  const waiting = holder("live", "b", 1000, await clientWith(relay)).acquire(stop.signal);
  await expect.poll(() => relay.seen.length).toBeGreaterThan(6);
  stop.abort(new Error("stopped"));
  await expect(waiting).rejects.toThrow("stopped");
  expect(relay.seen.filter((line) => !line.startsWith("GET"))).toEqual([]);
});

test("renewal is one PUT, a deleted Lease comes back, and a stolen one is reported", async () => {
  const relay = await httpRelay();
  const lease = holder("kept", "a", 400, await clientWith(relay));
  await lease.acquire(signal);
  relay.seen.length = 0;
  const { uid } = (await admin.get(namespaces, { name: namespace })).metadata!;
  const owners = [{ apiVersion: "v1", kind: "Namespace", name: namespace, uid: uid! }];
  const kept = lease.keep(signal, { ownerReferences: () => owners }).catch((error) => error);
  await expect.poll(() => relay.seen.length).toBeGreaterThan(3);
  expect(relay.seen.filter((line) => !line.startsWith("PUT"))).toEqual([]);
  const ref = { namespace, name: "kept" };
  await admin.delete(leases, ref);
  await expect
    .poll(() => read("kept"))
    .toMatchObject({ metadata: { ownerReferences: owners }, spec: { holderIdentity: "a" } });
  await admin.patch(leases, ref, { spec: { holderIdentity: "b" } }, { type: "merge" });
  expect(await kept).toBeInstanceOf(LeaseLostError);
  await lease.release();
  expect((await read("kept"))?.spec?.holderIdentity).toBe("b");
});

test("renewal outlasts an outage, and release does not wait for one", async () => {
  const relay = await tcpRelay();
  const client = await clientWith(relay);
  const lease = holder("outage", "a", 400, client);
  await lease.acquire(signal);
  const { stop } = background((signal) => lease.keep(signal));
  relay.down();
  await expect.poll(() => client.reachable).toBe(false);
  const before = (await read("outage"))?.spec?.renewTime;
  relay.up();
  await expect.poll(async () => (await read("outage"))?.spec?.renewTime).not.toBe(before);
  await stop();
  relay.down();
  await expect(lease.release()).resolves.toBeUndefined();
});

test("whether a Lease is held does not depend on its holder's clock", async () => {
  const stamp = (hours: number) => microTimestamp(Date.now() + hours * 3_600_000);
  const make = (name: string, spec: object) => admin.create(leases, { metadata: { namespace, name }, spec });
  const all = await Promise.all([
    make("behind", { holderIdentity: "a", leaseDurationSeconds: 600, renewTime: stamp(-1) }),
    make("ahead", { holderIdentity: "a", leaseDurationSeconds: 1, renewTime: stamp(1) }),
    make("released", { leaseDurationSeconds: 600, renewTime: stamp(0) }),
  ]);
  const held = async () => (await heldLeases(admin, async () => all, signal)).map(({ metadata }) => metadata?.name);
  await expect.poll(held).toEqual(["behind"]);
});

test("a Lease is held from its last renewal, and not from its first", async () => {
  await holder("renewed", "a", 1000).acquire(signal);
  const held = () => heldLeases(admin, async () => [(await read("renewed"))!], signal);
  await expect.poll(held).toEqual([]);
  // The time is taken before this renewal, so no delay can make it run out.
  const renew = async () => {
    await holder("renewed", "a", 1000).acquire(signal);
    return [(await read("renewed"))!];
  };
  expect(await heldLeases(admin, renew, signal)).toHaveLength(1);
});
