// A whole application goes through a `cluster` node with default settings, onto real kubelets with kube-proxy and CoreDNS.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { comesToRest } from "../support/at-rest.ts";
import { ownCluster } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { startRegistry } from "../support/images.ts";
import { keeperOf, needs } from "../support/interop.ts";
import { startKubeletCluster } from "../support/kubelet-cluster.ts";
import { missingForKubelet } from "../support/kubelet.ts";
import { peer } from "../support/peering.ts";
import { nodeIs } from "../support/remote-node.ts";

const answer = (version: string, stock = "7 pears") => `web ${version}: api with example: ${stock}`;

test("the front end answers through Services by name, during a rollout and a remote drain", async (context) => {
  needs(context, missingForKubelet());
  const kept = keeperOf(context);
  const registry = kept(await startRegistry());
  const { reference: image } = await registry.push("busybox:1");
  const [home, remote] = await Promise.all([ownCluster().then(kept), startKubeletCluster(registry).then(kept)]);
  const west = kept(await peer(remote, { remoteTolerations: [] }, home, { admission: true }));
  const kubectl = (line: string) => west.pods.kubectl(line.split(" "));
  await nodeIs(west, "KubeletReady");
  await kubectl(`label namespace ${west.pods.namespace} farlet.io/provider=${west.node}`);
  await eventually(() => kubectl("run dry --image=none --dry-run=server -o yaml")).toContain("farlet.io/entry");

  const input = readFileSync(join(import.meta.dirname, "shop.yaml"), "utf8").replaceAll("IMAGE", image);
  await west.pods.kubectl(["apply", "-f", "-"], { input });
  for (const workload of ["statefulset/db", "deployment/api", "deployment/web"])
    await kubectl(`rollout status ${workload} --timeout=150s`);
  await west.pods.kubectl(["exec", "db-0", "--", "sh", "-c", "printf '7 pears' >/data/stock"]);

  // The drain is of the node that has the database, and a customer calls from the other one.
  const nodesOf = async (app: string) =>
    (await west.kubectl(["get", "pods", "-l", `app=${app}`, "-o", "jsonpath={.items[*].spec.nodeName}"])).split(" ");
  const [drained] = await nodesOf("db");
  expect((await nodesOf("web")).sort()).toEqual(remote.kubelets.map(({ node }) => node));
  await remote.kubectl(["cordon", drained]);
  const script = "while :; do timeout 30 wget -qO- http://web/cgi-bin/web 2>&1; echo; sleep 0.2; done";
  await west.pods.kubectl(["run", "customer", `--image=${image}`, "--command", "--", "sh", "-c", script]);
  await west.pods.ready("customer");
  await remote.kubectl(["uncordon", drained]);
  const answers = async () => (await west.pods.logs("customer")).split("\n").slice(0, -1);
  const comesTo = (expected: string) =>
    eventually(async () => (await answers()).slice(-5)).toEqual(Array(5).fill(expected));
  /** Every answer that the customer got from the start of `change` until all are `expected`. */
  async function during(change: () => Promise<unknown>, expected: string) {
    const from = (await answers()).length;
    await change();
    const until = (await answers()).length;
    await eventually(async () => (await answers()).length).toBeGreaterThan(until + 5);
    await comesTo(expected);
    return new Set((await answers()).slice(from));
  }
  await comesTo(answer("v1"));

  const rollOut = async () => {
    await kubectl("set env deployment/web VERSION=v2");
    await kubectl("rollout status deployment/web --timeout=150s");
    await eventually(() => nodesOf("web")).toHaveLength(2);
  };
  expect(await during(rollOut, answer("v2"))).toEqual(new Set([answer("v1"), answer("v2")]));

  // With two pods, the front end's budget allows no eviction. A third makes room for one at a time.
  const drain = (...flags: string[]) => remote.tryKubectl(["drain", drained, ...flags]);
  await eventually(() => west.kubectl(["get", "pdb", "-o", "jsonpath={..disruptionsAllowed}"])).toBe("1 0");
  expect((await drain("--pod-selector=app=web", "--timeout=1s")).stderr).toContain(
    "would violate the pod's disruption budget",
  );
  const seen = await during(async () => {
    await kubectl("scale deployment/web --replicas=3");
    expect(await drain("--timeout=150s")).toMatchObject({ code: 0 });
    await eventually(() => kubectl("get deployments,statefulsets -o jsonpath={..readyReplicas}")).toBe("2 3 1");
  }, answer("v2"));
  // The database has one replica, so it alone is away while it moves. Its data moves with it.
  expect([answer("v2"), answer("v2", "no db")]).toEqual(expect.arrayContaining([...seen]));
  expect((await Promise.all(["web", "api", "db"].map(nodesOf))).flat()).not.toContain(drained);

  // Nothing here enforces a policy, so the remote API server is asked whom the copy selects.
  const { spec } = JSON.parse(await west.kubectl(["get", "networkpolicy", "db", "-o", "json"]));
  await west.kubectl(["run", "stranger", `--image=${image}`, "--labels=app=api", "--", "sleep", "600"]);
  const selected = ({ matchLabels }: { matchLabels: object }) => {
    const selector = Object.entries(matchLabels).map((pair) => pair.join("="));
    return west.kubectl(["get", "pods", "-l", selector.join(), "-o", "jsonpath={.items[*].metadata.name}"]);
  };
  expect([spec.policyTypes, spec.ingress[0].ports, spec.ingress[0].from.length]).toEqual([
    ["Ingress"],
    [{ port: 5432, protocol: "TCP" }],
    1,
  ]);
  expect(await selected(spec.podSelector)).toBe("db-0");
  expect(await selected(spec.ingress[0].from[0].podSelector)).toMatch(/^api-\S+ api-\S+$/);

  await comesToRest({ home, remote });
});
