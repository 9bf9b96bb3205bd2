import { expect, onTestFinished, test, vi } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import type { Pod } from "../../../src/kube/api/types.ts";
import { Draining } from "../../../src/pods/client/network/draining.ts";
import { SliceWatch } from "../../../src/pods/client/slice-watch.ts";
import { silentLogger as log } from "../../../src/telemetry/log.ts";
import { cluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { workspace } from "../../support/pods.ts";

test("deleted pods share one list of their namespace, and only one that is in a Service waits", async () => {
  const { client, namespace, close } = await workspace(cluster, "none");
  const stop = new AbortController();
  onTestFinished(() => (stop.abort(), close()));
  const { signal } = stop;
  await client.create(resources.endpointSlices, {
    metadata: { namespace, name: "web", labels: { "kubernetes.io/service-name": "web" } },
    addressType: "IPv4",
    endpoints: ["own", "other"].map((uid, index) => ({ addresses: [`10.0.0.${index + 1}`], targetRef: { uid } })),
  });
  const lists = vi.spyOn(client, "list");
  const slices = new SliceWatch({ client, log, namespaces: [namespace], signal });
  const draining = new Draining(slices);
  const podOf = (uid: string): Pod => ({
    metadata: { uid, name: uid, namespace, labels: { app: "web" }, deletionGracePeriodSeconds: 30 },
    spec: { containers: [] },
    status: { phase: "Running" },
  });
  const uids = ["own", ...Array.from({ length: 500 }, (_, index) => `${index}`)];
  for (const uid of uids) draining.follow(podOf(uid));
  await eventually(() => slices.informers.every(({ hasSynced }) => hasSynced)).toBe(true);

  const waiting = new Set(uids);
  const left = uids.map((uid) => draining.leave(podOf(uid), signal).then(() => waiting.delete(uid)));
  await new Promise(setImmediate);
  expect([...waiting]).toEqual(["own"]);
  await client.delete(resources.endpointSlices, { namespace, name: "web" });
  await Promise.all(left);
  expect(lists.mock.calls.map(([, options]) => options?.namespace)).toEqual([namespace]);
  for (const uid of uids) draining.release(uid);
  expect(slices.informers).toEqual([]);
});
