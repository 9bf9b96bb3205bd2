// The API server's work for each write decides farlet's speed, so their number is held here.

import { onTestFinished, test } from "vitest";
import { podRequests, workOf } from "../../../bench/support/api-work.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import { ownCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { FarletProcess } from "../../support/farlet.ts";
import { clientOf, condition } from "../../support/pods.ts";

test("a pod costs one write to Ready, none at a restart, three in its life, and no GET", async () => {
  const plane = await ownCluster({ components: [] });
  const client = await clientOf(plane);
  const farlet = new FarletProcess(plane, {
    providers: [{ type: "simulated", node: "sim" }],
    kubelet: { startingStatusDelay: "1m" },
  });
  onTestFinished(async () => {
    client.close();
    await farlet.kill();
    await plane.stop();
  });
  const namespace = "default";
  await client.create(resources.serviceAccounts, { metadata: { namespace, name: "default" } });
  const create = (name: string) =>
    client.create(resources.pods, {
      metadata: { namespace, name },
      spec: { nodeName: "sim", containers: [{ name: "c", image: "a" }] },
    });
  const readiness = async () => (await client.list(resources.pods)).items.map((pod) => condition(pod, "Ready")?.status);
  const before = await workOf(plane);
  /** Beyond the test's own. */
  const hasMade = (writes: number, own: number) =>
    eventually(async () => podRequests(before, await workOf(plane))).toEqual({ writes: writes + own, reads: 0 });

  const names = Array.from({ length: 20 }, (_, index) => `p-${index}`);
  await Promise.all(names.slice(1).map(create));
  await farlet.start();
  await eventually(readiness).toEqual(Array(19).fill("True"));
  await hasMade(19, 19);

  await farlet.kill();
  await farlet.start();
  await create(names[0]);
  await eventually(readiness).toEqual(Array(20).fill("True"));
  await hasMade(20, 20);

  await Promise.all(names.map((name) => client.delete(resources.pods, { namespace, name })));
  await eventually(readiness).toEqual([]);
  await hasMade(60, 40);
});
