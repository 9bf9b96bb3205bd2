// `farlet peer` joins two clusters of real kubelets that have the same pod range. Home is behind NAT.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import * as resources from "../../src/kube/api/resources.ts";
import { planOf } from "../../src/pods/protocol/peering.ts";
import { tunnelEndpoints } from "../../src/providers/cluster/node/kinds.ts";
import { comesToRest } from "../support/at-rest.ts";
import { manifestsOf } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { FarletProcess } from "../support/farlet.ts";
import { pushGatewayImage } from "../support/gateway-image.ts";
import { startRegistry } from "../support/images.ts";
import { needs } from "../support/interop.ts";
import { podRange, startKubeletCluster, type KubeletCluster } from "../support/kubelet-cluster.ts";
import { missingForKubelet } from "../support/kubelet.ts";
import { everythingIn, farletSays, kubeconfigOf } from "../support/peer-command.ts";
import { clientOf, condition } from "../support/pods.ts";
import { joinThroughNat, networkOf, tellsCaller } from "../support/wide-area.ts";

const missing = missingForKubelet();
const cleanups: (() => unknown)[] = [];
const answer = "web v1: api with example: 7 pears";
let home: KubeletCluster;
let remote: KubeletCluster;
let farlet: FarletProcess;
let wan: Awaited<ReturnType<typeof joinThroughNat>>;
let client: Awaited<ReturnType<typeof clientOf>>;
let nodes: Awaited<ReturnType<typeof networkOf>>[];
let [image, gatewayImage] = ["", ""];
let before: { objects: string[][]; networks: string[] };

const kubectl = (line: string) => home.kubectl(["-n", "shop", ...line.split(" ")]);
const inPod = async (pod: string, script: string) => {
  const { stdout, stderr } = await home.tryKubectl(["-n", "shop", "exec", pod, "--", "sh", "-c", script]);
  return (stdout + stderr).trim();
};
const fetchIn = (pod: string, url: string) => inPod(pod, `timeout 5 wget -qO- ${url}`);
const readiness = async () => condition(await client.get(resources.nodes, { name: "west" }), "Ready")?.reason;
const tunnel = () => client.get(tunnelEndpoints, { name: "west" });
const peer = (...flags: string[]) => farletSays("peer", "-c", farlet.file, "--remote-context", "west", ...flags);
const networks = () =>
  nodes.map(
    (run) =>
      [run("ip", "rule"), run("ip", "route", "show", "table", "all"), run("nft", "list", "tables")]
        .join("")
        .match(/.*(farlet|lookup 1|throw).*/g)
        ?.join() ?? "",
  );

/** Each tier is on the other side than the one before, and the customers use the Service's long name. */
async function shopServes() {
  for (const customer of ["near", "far"])
    await eventually(() => fetchIn(customer, "http://web.shop.svc/cgi-bin/web")).toBe(answer);
  const webs = (await kubectl("get pods -l app=web -o jsonpath={..podIP}")).split(" ");
  for (const address of webs)
    await eventually(() => fetchIn("near", `http://${address}:8080/cgi-bin/web`)).toBe(answer);
}

async function remoteBorder() {
  const { items } = JSON.parse(
    await remote.kubectl(["get", "configmaps", "-A", "--field-selector=metadata.name=tunnel", "-o", "json"]),
  );
  return { namespace: items[0].metadata.namespace as string, node: planOf(items[0])!.border! };
}

beforeAll(async () => {
  if (missing) return;
  const registry = await startRegistry();
  cleanups.unshift(registry.stop);
  const starts = [["home-a"], ["west-a", "west-b"]].map((names) => startKubeletCluster(registry, names));
  for (const starting of starts) cleanups.unshift(async () => (await starting).stop());
  [[home, remote], gatewayImage, { reference: image }] = await Promise.all([
    Promise.all(starts),
    pushGatewayImage(registry),
    registry.push("busybox:1"),
  ]);
  wan = await joinThroughNat(home, remote);
  cleanups.unshift(() => wan.stop());
  nodes = await Promise.all([...home.kubelets, ...remote.kubelets].map(({ holder }) => networkOf(holder)));
  // As many network plugins and distributions have it.
  const masquerade = `type nat hook postrouting priority srcnat; ip saddr ${podRange} ip daddr != ${podRange} masquerade;`;
  for (const run of nodes) {
    run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter");
    run("nft", `table ip plugin { chain out { ${masquerade} }; }`);
  }
  client = await clientOf(home);
  cleanups.unshift(() => client.close());
  farlet = new FarletProcess(home, { kubeconfig: kubeconfigOf({ home, west: remote }), providers: [] });
  cleanups.unshift(() => farlet.dispose());
  await farlet.start();
  before = { objects: await Promise.all([home, remote].map(everythingIn)), networks: networks() };
});

beforeEach((context) => {
  needs(context, missing);
  context.onTestFailed(async () => {
    for (const cluster of [home, remote]) {
      const says = async (...args: string[]) => (await cluster.tryKubectl(args)).stdout;
      const namespace = (
        await says("get", "namespaces", "-l", "cluster.farlet.io/peering", "-o", "jsonpath={..name}")
      ).split(" ")[0];
      const logs = await says("-n", namespace, "logs", "--prefix", "--tail=15", "-l", "app.kubernetes.io/name=tunnel");
      console.error(
        await says("get", "pods", "-A", "-o", "wide"),
        await says("-n", namespace, "get", "cm/tunnel", "-o", "jsonpath={.data}"),
        logs,
      );
    }
    console.error(farlet.log.slice(-3000));
  });
});

afterAll(async () => {
  const failures: unknown[] = [];
  for (const cleanup of cleanups) await Promise.resolve(cleanup()).catch((error) => failures.push(error));
  expect(failures).toEqual([]);
});

test("one command peers them, and an application that is split across them serves by name in both directions", async () => {
  await expect(peer("--image", `${gatewayImage}-absent`, "--timeout=1s")).rejects.toThrow("gave up waiting");
  await eventually(async () => (await tunnel()).status?.message).toMatch(/cannot pull .*-absent.* --image/);
  const said = await peer("--image", gatewayImage);
  expect(said).toMatch(/The node west is Ready\.\n$/);
  expect(said).not.toContain("Warning");
  const alias = [{ cidr: podRange, seenAs: expect.stringMatching(/^100\.1\d+\.0\.0\/16$/) }];
  expect(await tunnel()).toMatchObject({
    spec: { homePods: alias, remotePods: alias },
    status: { state: "Connected" },
  });

  const west = {
    nodeSelector: { "kubernetes.io/hostname": "west" },
    tolerations: [{ key: "virtual-kubelet.io/provider", value: "cluster" }],
  };
  const shop = parseAllDocuments(
    readFileSync(join(import.meta.dirname, "shop.yaml"), "utf8").replaceAll("IMAGE", image),
  ).map((one) => one.toJS());
  for (const { metadata, spec } of shop.filter((one) => one.spec?.template && one.metadata.name !== "api")) {
    Object.assign(spec.template.spec, west);
    if (metadata.name === "db") spec.volumeClaimTemplates[0].spec.storageClassName = "west";
  }
  const command = ["sh", "-c", `head -c 5000000 /dev/urandom >/tmp/big; ${tellsCaller}`];
  const customers = Object.entries({ near: {}, far: west }).map(([name, placement]) => ({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name },
    spec: { ...placement, terminationGracePeriodSeconds: 1, containers: [{ name: "c", image, command }] },
  }));
  await home.kubectl(["create", "namespace", "shop"]);
  await eventually(() => kubectl("get serviceaccounts -o name")).toContain("default");
  await home.kubectl(["-n", "shop", "create", "-f", "-"], { input: manifestsOf([...shop, ...customers]) });
  for (const workload of ["statefulset/db", "deployment/api", "deployment/web"])
    await kubectl(`rollout status ${workload} --timeout=150s`);
  await kubectl("wait pod/near pod/far --for=condition=Ready --timeout=150s");
  await inPod("db-0", "printf '7 pears' >/data/stock");
  const spread = await remote.kubectl(["-n", "shop", "get", "pods", "-l", "app=web", "-o", "jsonpath={..nodeName}"]);
  expect(spread.split(" ").sort()).toEqual(["west-a", "west-b"]);
  await shopServes();
  for (const customer of ["near", "far"])
    expect(await fetchIn(customer, "http://db.shop.svc:5432/stock")).toBe("7 pears");
});

test("a pod is seen under the address that its cluster is shown, and large replies pass, but no node's port", async () => {
  const [near, far] = (await kubectl("get pod/near pod/far -o jsonpath={..podIP}")).split(" ");
  const nearThere = near.replace(/^10\.88/, (await tunnel()).spec!.homePods![0].seenAs!.replace(/\.0\.0\/16/, ""));
  expect([
    await fetchIn("near", `http://${far}/cgi-bin/who`),
    await fetchIn("far", `http://${nearThere}/cgi-bin/who`),
  ]).toEqual([nearThere, far]);
  for (const [from, to, address] of [
    ["near", "far", far],
    ["far", "near", nearThere],
  ])
    expect(await inPod(from, `timeout 60 wget -qO- http://${address}/big | md5sum`)).toBe(
      await inPod(to, "md5sum </tmp/big"),
    );

  // As the API server calls a webhook.
  const gateway = (await home.kubelets[0].get(`http://${far}/cgi-bin/who`)).trim();
  const healthOn = (pod: string, address: string) =>
    inPod(pod, `timeout 2 wget -qO- http://${address}:10256/healthz >/dev/null 2>&1 && echo open || echo closed`);
  const nodeThere = nearThere.replace(/\d+$/, "1");
  expect([await healthOn("near", gateway), await healthOn("near", "10.88.0.1")]).toEqual(["open", "open"]);
  expect([await healthOn("far", gateway), await healthOn("far", nodeThere)]).toEqual(["closed", "closed"]);
  await comesToRest({ home, remote });
});

test("a cut shows on the node, and heals by itself", async ({ annotate }) => {
  const cutAt = performance.now();
  wan.cut();
  await eventually(readiness, 90_000, 100).toBe("TunnelDown");
  const shownAt = performance.now();
  expect((await tunnel()).status).toMatchObject({
    state: "Error",
    message: expect.stringContaining("do not hear each other"),
  });
  wan.mend();
  await eventually(readiness, 90_000, 100).toBe("KubeletReady");
  await annotate(
    `shown after ${Math.round(shownAt - cutAt)} ms, and healed ${Math.round(performance.now() - shownAt)} ms after the mend`,
  );
  await shopServes();
});

test("another gateway takes over from the border, and calls pass while farlet is down", async () => {
  const { namespace, node } = await remoteBorder();
  await remote.kubectl(["-n", namespace, "delete", "pods", `--field-selector=spec.nodeName=${node}`]);
  await eventually(async () => (await remoteBorder()).node).not.toBe(node);
  await shopServes();

  const { spec } = await tunnel();
  await farlet.kill();
  expect(await fetchIn("near", "http://web.shop.svc/cgi-bin/web")).toBe(answer);
  await farlet.start();
  await shopServes();
  expect((await tunnel()).spec).toEqual(spec);
});

test("with ranges that are given, the gateways follow each pod's address", async () => {
  expect(await peer("--remote-pod-ranges", "10.88.0.0/20")).not.toContain("Warning");
  await eventually(async () => (await tunnel()).spec!.remotePods![0].cidr).toBe("10.88.0.0/20");
  await kubectl("delete pod db-0");
  await shopServes();
});

test("after unpeer, the clusters and their nodes hold nothing of it", async () => {
  await farletSays("unpeer", "-c", farlet.file, "west", "--yes", "--disable-eviction", "--delete-claims");
  await home.kubectl(["delete", "namespace", "shop"]);
  const added = async (cluster: KubeletCluster, side: number) =>
    (await everythingIn(cluster)).filter((name) => !before.objects[side].includes(name));
  await eventually(() => Promise.all([home, remote].map(added))).toEqual([[], []]);
  expect(networks()).toEqual(before.networks);
});
