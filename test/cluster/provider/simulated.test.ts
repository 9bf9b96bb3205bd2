import { expect, onTestFinished, test } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import { cluster, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { startFarlet } from "../../support/farlet.ts";
import { condition, firstContainer, workspace } from "../../support/pods.ts";

test("many simulated nodes run a Deployment, each pod with an address of its own", async () => {
  const prefix = uniqueName("sim");
  const farlet = await startFarlet(cluster, {
    providers: [{ type: "simulated", node: prefix, count: 20, labels: { pool: prefix } }],
  });
  const pods = await workspace(cluster, `${prefix}-19`);
  onTestFinished(() => farlet.stop().then(pods.close));
  const { items: nodes } = await pods.client.list(resources.nodes, { labelSelector: `pool=${prefix}` });
  expect(new Set(nodes.map(({ status }) => status?.daemonEndpoints?.kubeletEndpoint?.Port)).size).toBe(20);

  const labels = { app: "web" };
  const initContainers = [
    { name: "init", image: "a" },
    { name: "side", image: "a", restartPolicy: "Always" },
  ];
  const { spec } = pods.manifest("", {
    nodeSelector: { pool: prefix },
    initContainers,
    containers: [{ name: "c", image: "a" }],
  });
  const deployment = {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "web" },
    spec: { replicas: 50, selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  };
  await pods.kubectl(["create", "-f", "-"], { input: JSON.stringify(deployment) });
  await pods.kubectl(["rollout", "status", "deployment/web"]);
  const list = async () => (await pods.client.list(resources.pods, { namespace: pods.namespace })).items;
  const running = await list();
  expect(new Set(running.map(({ status }) => status?.podIP)).size).toBe(50);

  const { name } = running[0]!.metadata;
  await pods.kubectl(["set", "image", `pod/${name}`, "c=b"]);
  const updated = await pods.until(name, (pod) => firstContainer(pod)?.image === "b");
  expect([firstContainer(updated)?.restartCount, condition(updated, "Ready")?.status]).toEqual([1, "True"]);
  await pods.kubectl(["delete", "deployment", "web"]);
  await eventually(list).toEqual([]);
});

test("with events: false, a container draws none", async () => {
  const [quiet, told] = [uniqueName("quiet"), uniqueName("told")];
  const providers = [
    { type: "simulated", node: quiet, events: false },
    { type: "simulated", node: told },
  ];
  const farlet = await startFarlet(cluster, { providers });
  const pods = await workspace(cluster, quiet);
  onTestFinished(() => farlet.stop().then(pods.close));
  // Events are written in order, so the first pod's would come before the second's.
  for (const nodeName of [quiet, told]) {
    await pods.apply(nodeName, { nodeName, nodeSelector: {}, containers: [{ name: "c", image: "a" }] });
    await pods.ready(nodeName);
  }
  const started = async () => {
    const options = { namespace: pods.namespace, fieldSelector: "reason=Started" };
    return (await pods.client.list(resources.events, options)).items.map(({ involvedObject }) => involvedObject.name);
  };
  await eventually(started).toEqual([told]);
});
