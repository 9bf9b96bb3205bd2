// Replicas that do not all reach the broker of a base.

import { expect, test, type TestContext } from "vitest";
import { cluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { moduleReplicas } from "../../support/module-replicas.ts";
import { freePort } from "../../support/ports.ts";

/** The first replica has two bases by then, so an even spread would move one. */
async function joinedBy({ onTestFinished }: TestContext, brokerOf: (index: number, url: string) => object) {
  const group = await moduleReplicas("4s");
  onTestFinished(group.stop);
  const { env, broker, replicas } = group;
  const brokers = [0, 1].map((index) => brokerOf(index, broker.url)) as { url?: string; listen?: string }[];
  for (const [index, mqtt] of brokers.entries()) {
    const kubelet = { address: replicas[index].address, nodeLeaseDuration: "4s" };
    const entry = { type: "modules", node: env, env, mqtt, pollInterval: "500ms" };
    replicas[index].configure(cluster, { kubelet, providers: [entry] });
  }
  await replicas[0].start();
  const url = brokers[0].url ?? `mqtt://${brokers[0].listen}`;
  const bases = await Promise.all([url, url].map((one) => group.addBase(one)));
  await replicas[1].start();
  const lists = bases.map((base) => base.lists);
  // Twenty polls outlast two Leases.
  await eventually(() => bases.every((base, index) => base.lists > lists[index] + 20)).toBe(true);
  expect(await group.loads()).toEqual([2, 0, 0]);
  return replicas[1].log;
}

test.concurrent("a replica that cannot reach the broker takes no node", async (context) => {
  const nobody = `mqtt://127.0.0.1:${await freePort()}`;
  expect(await joinedBy(context, (index, url) => ({ url: [url, nobody][index] }))).toContain("see mqtt.url");
});

test.concurrent("with embedded brokers, a node stays with the replica that hears its base", async (context) => {
  const ports = [await freePort(), await freePort()];
  expect(await joinedBy(context, (index) => ({ listen: `127.0.0.1:${ports[index]}` }))).toContain("set mqtt.url");
});
