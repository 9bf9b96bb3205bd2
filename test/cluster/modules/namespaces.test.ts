import { expect, onTestFinished, test } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import { cluster, uniqueName } from "../../support/cluster.ts";
import { FarletProcess } from "../../support/farlet.ts";
import { jar } from "../../support/modules-fixture.ts";
import { clientOf } from "../../support/pods.ts";
import { freePort } from "../../support/ports.ts";

test("a baseline has no module from a namespace that is not served, and none that two namespaces ask for", async () => {
  const env = uniqueName("env");
  const [served, neighbour, other, client, port] = await Promise.all([
    cluster.createNamespace("served"),
    cluster.createNamespace("neighbour"),
    cluster.createNamespace("other"),
    clientOf(cluster),
    freePort(),
  ]);
  const labels = { "virtual-kubelet.koupleless.io/env": env, "base.koupleless.io/cluster-name": "default" };
  for (const [namespace, name] of [
    [served, "wanted"],
    [other, "foreign"],
    [served, "disputed"],
    [neighbour, "disputed"],
  ]) {
    const template = { metadata: { labels }, spec: { schedulerName: "none", containers: [jar(name, "1")] } };
    await client.create(resources.deployments, {
      metadata: { namespace, name, labels },
      spec: { selector: { matchLabels: labels }, template },
    });
  }
  const farlet = new FarletProcess(cluster, {
    providers: [{ type: "modules", node: env, env, namespaces: [served, neighbour], http: { listen: port } }],
  });
  onTestFinished(() => farlet.dispose().then(() => client.close()));
  await farlet.start();

  const body = JSON.stringify({ identity: "a", name: "shop", version: "1.0.0", clusterName: "default" });
  const answer = await fetch(`http://127.0.0.1:${port}/queryBaseline`, { method: "POST", body });
  expect(await answer.json()).toEqual([expect.objectContaining({ bizName: "wanted" })]);
});
