import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { readIfExists } from "../../../src/host/files.ts";
import { defineProvider, type NodeDescription, type ProviderContext, type Running } from "../../../src/index.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import { cluster, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { FarletProcess, startFarlet } from "../../support/farlet.ts";
import { clientOf, condition } from "../../support/pods.ts";

const client = await clientOf(cluster);
const name = uniqueName("node");
const description: NodeDescription = { name, capacity: { cpu: "4", memory: "1024Mi" } };
const getNode = (node = name) => client.find(resources.nodes, { name: node });
const getLease = (node = name) => client.find(resources.leases, { namespace: "kube-node-lease", name: node });
const taints = async () => (await getNode())?.spec?.taints?.map(({ key }) => key).sort();

let context: ProviderContext;
let backendError: string | undefined;
let farlet: Running;

beforeAll(async () => {
  const provider = defineProvider({
    type: "scripted",
    start(given) {
      context = given;
      context.setNode(description);
      return {
        ensure() {},
        stop() {},
        check() {
          if (backendError) throw new Error(backendError);
        },
      };
    },
  });
  const config = {
    kubelet: { nodeLeaseDuration: "4s" },
    providers: [{ type: "scripted", node: name, labels: { team: "a" } }],
  };
  farlet = await startFarlet(cluster, config, [provider]);
});

afterAll(async () => {
  await farlet.stop();
  client.close();
});

test("a node registers with what its provider says, and turns Ready", async () => {
  await cluster.kubectl(["wait", `node/${name}`, "--for=condition=Ready"]);
  const node = await getNode();
  expect(node?.metadata?.labels).toMatchObject({
    "kubernetes.io/hostname": name,
    "kubernetes.io/os": "linux",
    "node.kubernetes.io/exclude-from-external-load-balancers": "true",
    "kubernetes.azure.com/managed": "false",
    type: "virtual-kubelet",
    team: "a",
  });
  const { minor } = await client.version();
  expect(node?.status).toMatchObject({
    nodeInfo: { kubeletVersion: expect.stringContaining(`v1.${minor}.0-farlet-`) },
    allocatable: { cpu: "4", memory: "1Gi", pods: "110" },
    addresses: [{ type: "InternalIP", address: "127.0.0.1" }],
  });
  await eventually(async () => (await getNode())?.spec?.taints).toEqual([
    { key: "virtual-kubelet.io/provider", value: "scripted", effect: "NoSchedule" },
  ]);
});

test("its Lease is renewed, and belongs to the Node", async () => {
  const renewed = (await getLease())?.spec?.renewTime;
  await eventually(async () => (await getLease())?.spec?.renewTime).not.toBe(renewed);
  await eventually(async () => (await getLease())?.metadata?.ownerReferences?.[0]?.uid).toBe(
    (await getNode())?.metadata?.uid,
  );
});

test("what others set survives, while what the provider withdraws goes", async () => {
  context.setNode({
    ...description,
    capacity: { cpu: "4", "example.com/ours": "1" },
    labels: { ours: "yes" },
    taints: [{ key: "ours", effect: "NoSchedule" }],
    conditions: [{ type: "Ours", status: "True" }],
  });
  await eventually(taints).toEqual(["ours"]);
  await cluster.kubectl(["label", "node", name, "theirs=yes"]);
  await cluster.kubectl(["taint", "node", name, "theirs:NoSchedule"]);
  const status = { capacity: { "example.com/theirs": "2" }, conditions: [{ type: "Theirs", status: "True" }] };
  await cluster.kubectl(["patch", "node", name, "--subresource=status", "-p", JSON.stringify({ status })]);

  context.setNode(description);
  await eventually(taints).toEqual(["theirs", "virtual-kubelet.io/provider"]);
  const node = await getNode();
  expect([node?.metadata?.labels?.["theirs"], node?.metadata?.labels?.["ours"]]).toEqual(["yes", undefined]);
  expect([condition(node, "Theirs")?.status, condition(node, "Ours")]).toEqual(["True", undefined]);
  expect(node?.status?.allocatable).toEqual({ cpu: "4", memory: "1Gi", pods: "110", "example.com/theirs": "2" });
});

test("a deleted Node comes back with its cordon, and so do its own label and its readiness", async () => {
  const uid = (await getNode())?.metadata?.uid;
  await cluster.kubectl(["cordon", name]);
  await cluster.kubectl(["label", "node", name, "pool=a"]);
  await cluster.kubectl(["taint", "node", name, "kept:NoSchedule", "ToBeDeletedByClusterAutoscaler:NoSchedule"]);
  await cluster.kubectl(["delete", "node", name, "--wait=false"]);
  await eventually(async () => (await getNode())?.metadata?.uid ?? uid).not.toBe(uid);
  expect(await getNode()).toMatchObject({ metadata: { labels: { pool: "a" } }, spec: { unschedulable: true } });
  expect(await taints()).toContain("kept");
  expect(await taints()).not.toContain("ToBeDeletedByClusterAutoscaler");
  await cluster.kubectl(["taint", "node", name, "kept-"]);
  await cluster.kubectl(["uncordon", name]);
  await cluster.kubectl(["label", "node", name, "farlet.io/provider-"]);
  await eventually(async () => (await getNode())?.metadata?.labels?.["farlet.io/provider"]).toBe("scripted");
  const status = { conditions: [{ type: "Ready", status: "Unknown" }] };
  await cluster.kubectl(["patch", "node", name, "--subresource=status", "-p", JSON.stringify({ status })]);
  await eventually(async () => condition(await getNode(), "Ready")?.status).toBe("True");
});

test("a failing backend gives Ready=False with its reason, until it recovers", async () => {
  backendError = "the controller does not answer";
  await eventually(async () => condition(await getNode(), "Ready")).toMatchObject({
    status: "False",
    reason: "BackendUnavailable",
    message: backendError,
  });
  backendError = undefined;
  await eventually(async () => condition(await getNode(), "Ready")?.status).toBe("True");
});

test("nodes come and go while farlet runs", async () => {
  const other = uniqueName("passing");
  context.setNode({ name: other, capacity: {} });
  await eventually(async () => condition(await getNode(other), "Ready")?.status).toBe("True");
  context.removeNode(other);
  await eventually(() => Promise.all([getNode(other), getLease(other)])).toEqual([undefined, undefined]);
});

test("a provider's mistake is thrown in its own call", () => {
  expect(() => context.setNode({ name: "Not_Valid", capacity: {} })).toThrow("no valid node name");
  expect(() => context.setNode({ name: "valid", capacity: { memory: "4GB" } })).toThrow("memory must be a quantity");
});

test("a real kubelet's Node is not taken over", async () => {
  const taken = uniqueName("kubelet");
  const real = await client.create(resources.nodes, {
    metadata: { name: taken },
    status: { nodeInfo: { kubeletVersion: "v1.34.3" } as never },
  });
  const rival = new FarletProcess(cluster, { providers: [{ type: "simulated", node: taken }] });
  await rival.spawn();
  await eventually(() => rival.log).toContain("a real kubelet registered a Node of this name");
  expect(await rival.kill("SIGTERM")).toBe(0);
  expect([(await getNode(taken))?.metadata?.labels, await getLease(taken)]).toEqual([real.metadata?.labels, undefined]);
});

test("a node that another farlet holds is left to it, and handed over when that one stops", async () => {
  const config = { providers: [{ type: "simulated", node: uniqueName("shared") }] };
  const holder = async () => (await getLease(config.providers[0]!.node))?.spec?.holderIdentity;
  const [first, second] = [await new FarletProcess(cluster, config).start(), new FarletProcess(cluster, config)];
  const firstIdentity = (await holder())!;
  const secondReady = second.start();
  await eventually(() => second.log).toContain(firstIdentity);
  expect(await holder()).toBe(firstIdentity);
  expect(await first.kill("SIGTERM")).toBe(0);
  await secondReady;
  await eventually(async () => [undefined, firstIdentity].includes(await holder())).toBe(false);
  await second.dispose();
});

test("a Node that is deleted while farlet is down comes back with its cordon, unless that was lifted", async () => {
  const node = uniqueName("cordoned");
  const [kept, lifted] = [`${node}-0`, `${node}-1`];
  const other = new FarletProcess(cluster, { providers: [{ type: "simulated", node, count: 2 }] });
  onTestFinished(() => other.dispose());
  const noted = () => JSON.parse(readIfExists(join(other.stateDir, "cordons.json")) ?? "{}").nodes?.join();
  await other.start();
  await cluster.kubectl(["cordon", lifted, kept]);
  await eventually(noted).toContain(kept);
  await cluster.kubectl(["uncordon", lifted]);
  await eventually(noted).toBe(kept);
  await other.kill();
  await cluster.kubectl(["delete", "node", kept, lifted]);
  await other.start();
  expect((await getNode(kept))?.spec?.unschedulable).toBe(true);
  expect((await getNode(lifted))?.spec?.unschedulable).toBeUndefined();
});
