// Two real farlets, of which one cannot reach the backend.

import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, type TestContext } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import { kubeconfigFor } from "../../support/account.ts";
import { cluster, temporaryDir, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { FarletProcess } from "../../support/farlet.ts";
import { peer } from "../../support/peering.ts";
import { clientOf, condition } from "../../support/pods.ts";
import { freePort } from "../../support/ports.ts";
import { useRemoteCluster } from "../../support/remote-fixture.ts";
import { nodeIs, running } from "../../support/remote-node.ts";

const remote = useRemoteCluster(() => [{ type: "simulated" }]);
const kubelet = { nodeLeaseDuration: "6s" };
const identityOf = ({ stateDir }: FarletProcess) =>
  JSON.parse(readFileSync(join(stateDir, "state.json"), "utf8")).replica as string;

async function leasesFor({ onTestFinished }: TestContext) {
  const client = await clientOf(cluster);
  onTestFinished(() => client.close());
  const spec = async (name: string) =>
    (await client.find(resources.leases, { namespace: "kube-node-lease", name }))?.spec;
  return {
    holder: async (name: string) => (await spec(name))?.holderIdentity,
    readiness: async (name: string) => condition(await client.find(resources.nodes, { name }), "Ready"),
    /** Through so many renewals, and so through several rounds of every replica, the Lease does not change hands. */
    async staysPut(this: void, name: string, renewals: number) {
      const { holderIdentity, leaseTransitions } = (await spec(name))!;
      for (let count = 0; count < renewals; count++) {
        const { renewTime } = (await spec(name))!;
        await eventually(async () => (await spec(name))!.renewTime).not.toBe(renewTime);
      }
      expect(await spec(name)).toMatchObject({ holderIdentity, leaseTransitions });
    },
  };
}

test.concurrent("a replica without rights in the remote has the node only while no other can serve it", async (context) => {
  const { holder, staysPut } = await leasesFor(context);
  const west = await peer(remote.cluster, { unreachableAfter: "1s" });
  context.onTestFinished(west.stop);
  const good = west.farlet;
  await good.kill("SIGTERM");
  const [entry] = JSON.parse(readFileSync(good.file, "utf8")).providers;
  good.configure(cluster, { kubelet, providers: [entry] });
  await good.start();
  await nodeIs(west, "KubeletReady");
  const { uid } = (await running(west, "web")).metadata;

  const [kubeconfig, listen] = await Promise.all([kubeconfigFor(remote.cluster, "default", "default"), freePort()]);
  const bad = new FarletProcess(cluster, { kubelet, monitoring: { listen }, providers: [{ ...entry, kubeconfig }] });
  context.onTestFinished(() => bad.dispose());
  await bad.start();
  const atStart = { log: bad.log, readyz: await fetch(`http://127.0.0.1:${listen}/readyz`) };
  await eventually(() => bad.log).toMatch(/does not let farlet .*this replica cannot serve/);

  // It leaves the other half a Lease to come back. Then somebody must say why the node is down.
  const stoppedAt = performance.now();
  await good.kill("SIGTERM");
  await eventually(() => holder(west.node)).toBe(identityOf(bad));
  const waitedMs = performance.now() - stoppedAt;
  await eventually(west.readiness).toMatchObject({ status: "False", message: expect.stringMatching(/forbidden|let/) });
  await good.start();
  await eventually(() => holder(west.node), 40_000).toBe(identityOf(good));
  await nodeIs(west, "KubeletReady");
  expect(waitedMs).toBeGreaterThan(3000);
  expect(atStart.log).toContain("this replica cannot serve");
  expect([atStart.readyz.status, await atStart.readyz.text()]).toEqual([503, expect.stringContaining("cannot serve")]);

  // With the remote down, neither is better than the other.
  await remote.cluster.stopComponent("apiServer");
  await nodeIs(west, "RemoteUnreachable");
  await staysPut(west.node, 7);
  await remote.cluster.startComponent("apiServer");
  await nodeIs(west, "KubeletReady");
  expect(await holder(west.node)).toBe(identityOf(good));
  await west.pods.ready("web");
  expect((await west.find(resources.pods, "web"))!.metadata.uid).toBe(uid);
});

/** Its backend is down for a replica while the file that its options name exists. It has no `probe`. */
const provider = (replicas: string) => `
import { existsSync } from "node:fs";
export default { type: "flaky", replicas: "${replicas}", start({ node, options, setNode }) {
  for (const name of [node + "-0", node + "-1"]) setNode({ name, capacity: {} });
  return { ensure() {}, stop() {}, check() { if (existsSync(options.broken)) throw new Error("the cable is cut"); } };
} };`;

test.concurrent.for(["standby", "spread"])(
  "under %s, a replica whose check fails yields",
  async (replicas, context) => {
    const { holder, readiness, staysPut } = await leasesFor(context);
    const [dir, node] = [temporaryDir(), uniqueName("flaky")];
    const [type, nodes] = [join(dir, "provider.mjs"), [`${node}-0`, `${node}-1`]];
    writeFileSync(type, provider(replicas));
    const [first, second] = ["first", "second"].map((name) => {
      const broken = join(dir, name);
      const farlet = new FarletProcess(cluster, { kubelet, providers: [{ type, node, broken }] });
      context.onTestFinished(() => farlet.dispose());
      return Object.assign(farlet, { broken });
    });
    writeFileSync(first.broken, "");
    await first.start();
    expect(await readiness(nodes[0])).toMatchObject({ status: "False", message: "the cable is cut" });
    await second.start();
    for (const name of nodes) {
      await eventually(() => holder(name), 40_000).toBe(identityOf(second));
      await eventually(() => readiness(name)).toMatchObject({ status: "True" });
    }

    writeFileSync(second.broken, "");
    await eventually(() => readiness(nodes[0])).toMatchObject({ status: "False", message: "the cable is cut" });
    await staysPut(nodes[0], 6);
    rmSync(second.broken);
    for (const name of nodes) await eventually(() => readiness(name)).toMatchObject({ status: "True" });
  },
);
