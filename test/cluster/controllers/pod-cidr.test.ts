// On a control plane without kube-controller-manager.

import type { ServerResponse } from "node:http";
import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import type { Pod } from "../../../src/kube/api/types.ts";
import { issueCertificate } from "../../../src/testing.ts";
import { ownCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { FarletProcess } from "../../support/farlet.ts";
import { handNodes, type HandNodes } from "../../support/hand-nodes.ts";
import { listenOnAnyPort } from "../../support/ports.ts";

let plane: Awaited<ReturnType<typeof ownCluster>>;
let hand: HandNodes;
let replicas: FarletProcess[];
/** 16 blocks, of which the Services take two. */
const podCIDR = { clusterCIDRs: ["10.96.0.0/20", "fd00::/16"], serviceCIDRs: ["10.96.0.0/23"] };
const blocksOf = async (name: string) => (await hand.node(name))?.spec?.podCIDRs;
const served = (name: string) => eventually(() => blocksOf(name)).toHaveLength(2);
const allBlocks = async () =>
  (await hand.client.list(resources.nodes)).items.flatMap(({ spec }) => spec?.podCIDRs ?? []);

beforeAll(async () => {
  plane = await ownCluster({ components: [] });
  hand = await handNodes(plane);
  const config = { providers: [{ type: "simulated", node: "sim" }] };
  replicas = [1, 2].map(
    () => new FarletProcess(plane, { ...config, controllers: { podCIDR, nodeLifecycle: { mode: "replace" } } }),
  );
});
afterAll(async () => {
  await Promise.all(replicas.map((replica) => replica.kill()));
  hand.client.close();
  await plane.stop();
});

test("nodes that come at once get their own blocks, from one of two replicas, past one that is out of range", async () => {
  await hand.addNode({}, "True", { metadata: { name: "old" }, spec: { podCIDR: "10.96.2.0/24" } });
  await hand.addNode({}, "True", { metadata: { name: "stray" }, spec: { podCIDR: "192.168.0.0/24" } });
  await replicas[0].start();
  await replicas[1].start();
  expect(replicas[1].log).toMatch(/farlet-controller-podcidr.*standing by/);
  await Promise.all(Array.from({ length: 8 }, () => hand.addNode().then(served)));
  await eventually(() => hand.events("stray")).toContain("CIDROutOfRange");
  expect(replicas[1].log).not.toContain("outside the cluster's ranges");
  const blocks = await allBlocks();
  expect([blocks.length, new Set(blocks).size, blocks.filter((block) => /^10\.96\.[01]\./.test(block))]).toEqual([
    20,
    20,
    [],
  ]);
});

test("a simulated node's pods get addresses of its blocks, and the node loses its first taint", async () => {
  const spec = { nodeName: "sim", automountServiceAccountToken: false, containers: [{ name: "c", image: "none" }] };
  await hand.client.create(resources.pods, { metadata: { namespace: hand.namespace, name: "p" }, spec } as Pod);
  const [four, six] = (await blocksOf("sim"))!.map((block) => block.replace(/(0|::)\/\d+$/, ""));
  await eventually(async () => (await hand.pod("p"))?.status?.podIPs).toEqual(
    [four, six].map((start) => ({ ip: expect.stringContaining(start) })),
  );
  await eventually(() => hand.taints("sim")).toEqual(["provider:NoSchedule"]);
});

test("writes that fail, or hang while the leader is killed, leak and double nothing", async () => {
  const waiting: [ServerResponse, string][] = [];
  const answer = ([response, uid]: [ServerResponse, string], allowed: boolean) =>
    response.end(
      JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", response: { uid, allowed } }),
    );
  const certificate = await issueCertificate({
    issuer: plane.authority,
    commonName: "hook",
    usage: "server",
    hosts: ["127.0.0.1"],
  });
  let verdict: boolean | "hold" = false;
  const server = createServer(certificate, (request, response) => {
    void json(request).then(({ request: { uid } }: never) =>
      verdict === "hold" ? waiting.push([response, uid]) : answer([response, uid], verdict),
    );
  });
  onTestFinished(() => server.close().closeAllConnections());
  const webhook = {
    name: "slow.example.com",
    clientConfig: { url: `https://127.0.0.1:${await listenOnAnyPort(server)}`, caBundle: btoa(plane.authority.cert) },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE", "UPDATE"], resources: ["nodes"] }],
    matchConditions: [{ name: "ours", expression: "object.metadata.name == 'slow' && has(object.spec.podCIDR)" }],
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    timeoutSeconds: 30,
  };
  await hand.client.create(resources.mutatingWebhookConfigurations, {
    metadata: { name: "slow" },
    webhooks: [webhook],
  });
  const probe = JSON.stringify({
    apiVersion: "v1",
    kind: "Node",
    metadata: { name: "slow" },
    spec: { podCIDR: "10.0.0.0/24" },
  });
  await eventually(
    async () => (await plane.tryKubectl(["create", "--dry-run=server", "-f", "-"], { input: probe })).stderr,
  ).toContain("denied");

  await hand.addNode({}, "True", { metadata: { name: "slow" } });
  await eventually(() => hand.events("slow")).toContain("CIDRAssignmentFailed");
  verdict = "hold";
  await eventually(() => waiting.length).toBeGreaterThan(0);
  await replicas[0].kill();
  await replicas[0].start();
  await served(await hand.addNode());
  verdict = true;
  for (const call of waiting) answer(call, true);
  await served("slow");
  await served(await hand.addNode({}, "True", { metadata: { name: "held", finalizers: ["example.com/hold"] } }));
  await served(await hand.addNode());
  expect(new Set((await allBlocks()).filter((block) => block.startsWith("10.96."))).size).toBe(14);
});

test("exhaustion is an event, and a waiting node gets the block of one that has really gone", async () => {
  await replicas[0].kill("SIGTERM");
  const [freed] = (await blocksOf("held"))!;
  await hand.client.delete(resources.nodes, { name: "held" });
  const waiting = await hand.addNode();
  await eventually(() => hand.events(waiting)).toContain("CIDRNotAvailable");
  expect(await blocksOf(waiting)).toBeUndefined();
  await hand.client.patch(resources.nodes, { name: "held" }, { metadata: { finalizers: null } }, { type: "merge" });
  await eventually(async () => (await blocksOf(waiting))?.[0]).toBe(freed);
});
