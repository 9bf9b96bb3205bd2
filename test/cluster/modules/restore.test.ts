import { expect, onTestFinished, test } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import { ownCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { FarletProcess } from "../../support/farlet.ts";
import { JavaBase } from "../../support/java-base.ts";
import { jar, tolerations } from "../../support/modules-fixture.ts";
import { clientOf, condition } from "../../support/pods.ts";
import { freePort } from "../../support/ports.ts";

test("a module that was installed after a snapshot is still farlet's once etcd is restored, and goes with its pod", async () => {
  const [plane, listen] = [await ownCluster({ components: [] }), `127.0.0.1:${await freePort()}`];
  const client = await clientOf(plane);
  const provider = { type: "modules", env: "e", http: { listen }, pollInterval: "500ms", orphanGrace: "1s" };
  const farlet = new FarletProcess(plane, { kubelet: { nodeLeaseDuration: "4s" }, providers: [provider] });
  const base = new JavaBase({ identity: "base", env: "e", url: `http://${listen}` });
  onTestFinished(async () => {
    client.close();
    await Promise.all([farlet.dispose(), base.stop()]);
    await plane.stop();
  });
  const namespace = "default";
  await client.create(resources.serviceAccounts, { metadata: { namespace, name: "default" } });
  async function install(name: string) {
    const spec = {
      nodeName: base.node,
      tolerations,
      containers: [jar(name, "1")],
      automountServiceAccountToken: false,
    };
    await client.create(resources.pods, { metadata: { namespace, name }, spec });
    const ready = async () => condition(await client.get(resources.pods, { namespace, name }), "Ready")?.status;
    await eventually(ready).toBe("True");
  }

  await farlet.start();
  await base.start();
  await install("early");
  const snapshot = await plane.snapshot();
  await install("late");
  // The outage outlasts the Lease, so farlet takes the node up anew from what the cluster then says.
  await plane.stopComponent("apiServer");
  await eventually(() => farlet.log).toContain("lost the node's Lease");
  await plane.restore(snapshot);
  await plane.startComponent("apiServer");
  await eventually(() => base.states(), 40_000).toEqual(["early:1 ACTIVATED"]);
  expect(farlet.log).toContain("resource versions went back");
});
