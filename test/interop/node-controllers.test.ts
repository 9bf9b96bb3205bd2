// The same failures are played to kube-controller-manager and to farlet, each on a control plane of its own.

import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { sleep } from "../../src/async/time.ts";
import * as resources from "../../src/kube/api/resources.ts";
import { ownCluster } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { FarletProcess } from "../support/farlet.ts";
import { handNodes, tolerating, type HandNodes } from "../support/hand-nodes.ts";
import { condition } from "../support/pods.ts";

type Plane = Awaited<ReturnType<typeof ownCluster>>;
let stock: Plane;
let ours: Plane;
let farlet: FarletProcess;
const timers = { monitorPeriod: "500ms", gracePeriod: "10s", startupGracePeriod: "10s" };

beforeAll(async () => {
  const flags = (...controllerManager: string[]) => ({
    flags: { apiServer: ["--disable-admission-plugins=DefaultTolerationSeconds"], controllerManager },
    components: ["controllerManager" as const],
  });
  [stock, ours] = await Promise.all([
    ownCluster(
      flags(
        "--node-monitor-period=500ms",
        "--node-monitor-grace-period=10s",
        "--node-startup-grace-period=10s",
        "--node-eviction-rate=10",
      ),
    ),
    ownCluster(flags("--controllers=*,-node-lifecycle-controller,-taint-eviction-controller")),
  ]);
  farlet = await new FarletProcess(ours, {
    controllers: { nodeLifecycle: { mode: "replace", evictionRate: 10, ...timers } },
  }).start();
});
afterAll(() => Promise.all([farlet?.kill(), stock?.stop(), ours?.stop()]));

/** Gives what the cluster showed after each failure. */
async function play(hand: HandNodes) {
  const beating = new Set<string>();
  const over = new AbortController();
  const beats = (async () => {
    for (; !over.signal.aborted; await sleep(500)) await Promise.all([...beating].map((name) => hand.renew(name)));
  })();
  onTestFinished(() => (over.abort(), beats));
  const pods = new Map<string, string>();
  async function add(name: string, zone: string, ready: string | null = "True") {
    await hand.addNode({ "topology.kubernetes.io/zone": zone }, ready, { metadata: { name } });
    if (ready) beating.add(name);
    if (ready) await eventually(() => hand.taints(name)).toEqual([]);
    for (const [kind, list] of Object.entries({
      none: [],
      soon: tolerating(2),
      late: tolerating(3600),
      never: tolerating(),
    })) {
      if (name === "silent" || name === "sick") pods.set(`${name}/${kind}`, await hand.addPod(name, list));
    }
  }
  async function look() {
    const { items } = await hand.client.list(resources.nodes);
    const nodes = items.map(async ({ metadata, status }) => {
      const conditions = status?.conditions?.map(({ type, status: value, reason, message }) =>
        [type, value, reason, message].join(" "),
      );
      return [metadata!.name!, { conditions: conditions?.sort(), taints: await hand.taints(metadata!.name!) }];
    });
    const states = [...pods].map(async ([key, name]) => {
      const pod = await hand.pod(name);
      const [ready, containers, disruption] = ["Ready", "ContainersReady", "DisruptionTarget"].map((type) =>
        condition(pod, type),
      );
      return [
        key,
        {
          evicted: await hand.isEvicted(name),
          ready: ready?.status,
          containers: containers?.status,
          disruption: disruption?.reason,
        },
      ];
    });
    return Object.fromEntries(await Promise.all([...nodes, ...states]));
  }
  const crowd = ["crowd-0", "crowd-1", "crowd-2"];
  const hasTaint = (name: string, taint: string) => eventually(() => hand.taints(name)).toContain(taint);
  const isEvicted = (key: string) => eventually(() => hand.isEvicted(pods.get(key)!)).toBe(true);
  const isUnready = (node: string) =>
    Promise.all(
      [...pods]
        .filter(([key]) => key.startsWith(node))
        .map(([, name]) => eventually(async () => condition(await hand.pod(name), "Ready")?.status).toBe("False")),
    );

  await Promise.all([
    ...["healthy", "pressed", "silent", "sick"].map((name) => add(name, name)),
    add("crowd-3", "crowd"),
  ]);
  // Three of a zone's four never report, so the zone is disrupted before any of them can be tainted.
  await Promise.all([add("mute", "mute", null), ...crowd.map((name) => add(name, "crowd", null))]);
  beating.delete("silent");
  await hand.report("sick", "False");
  await hand.patchNode("pressed", { spec: { unschedulable: true } });
  await hand.patchNode(
    "pressed",
    { status: { conditions: ["MemoryPressure", "NetworkUnavailable"].map((type) => ({ type, status: "True" })) } },
    "status",
  );
  await Promise.all([
    isEvicted("silent/soon"),
    isEvicted("sick/soon"),
    isUnready("silent"),
    hasTaint("mute", "unreachable:NoExecute"),
  ]);
  await Promise.all([
    ...crowd.map((name) => hasTaint(name, "unreachable:NoSchedule")),
    ...["mute", "silent"].map((name) => hasTaint(name, "unreachable:NoSchedule")),
    isEvicted("silent/none"),
    isEvicted("sick/none"),
    hasTaint("pressed", "network-unavailable:NoSchedule"),
  ]);
  const failed = await look();

  for (const name of ["silent", "sick"]) {
    beating.add(name);
    await hand.report(name, "True");
    await eventually(() => hand.taints(name)).toEqual([]);
  }
  const recovered = await look();

  // kube-controller-manager lifts the taints once, at the moment that no node is Ready, and misses one that is being
  // set just then. So all others are tainted first, and the last Ready node is deleted and has no taint to get.
  const others = [...beating].filter((name) => name !== "crowd-3");
  await Promise.all(others.map((name) => hand.report(name, "False")));
  const notReadyTaints = (...expected: string[]) =>
    Promise.all(
      others.map((name) =>
        eventually(async () => (await hand.taints(name)).filter((taint) => taint.startsWith("not-ready"))).toEqual(
          expected,
        ),
      ),
    );
  await notReadyTaints("not-ready:NoExecute", "not-ready:NoSchedule");
  await hand.client.delete(resources.nodes, { name: "crowd-3" });
  await eventually(() => hand.taints("mute")).toEqual(["unreachable:NoSchedule"]);
  await notReadyTaints("not-ready:NoSchedule");
  const allDown = Object.fromEntries(Object.entries(await look()).filter(([key]) => !key.includes("/")));
  return { failed, recovered, allDown };
}

test("farlet gives the conditions, taints and evictions of kube-controller-manager, but for pods of a node that says False", async () => {
  const hands = await Promise.all([stock, ours].map(handNodes));
  onTestFinished(() => hands.forEach(({ client }) => client.close()));
  const [expected, actual] = await Promise.all(hands.map(play));
  for (const stage of [expected.failed, expected.recovered]) {
    for (const key of Object.keys(stage).filter((name) => name.startsWith("sick/"))) {
      expect(stage[key].ready).toBe("True");
      stage[key].ready = "False";
    }
  }
  expect(expected.failed["crowd-0"].taints).toEqual(["unreachable:NoSchedule"]);
  expect(actual).toEqual(expected);
});

test("beside kube-controller-manager it judges only farlet's nodes, by its own timers, and then writes nothing", async () => {
  await stock.kubectl(["delete", "nodes", "--all"]);
  const hand = await handNodes(stock);
  const nodeLifecycle = {
    ...timers,
    gracePeriod: "1h",
    timers: [{ nodeSelector: { timer: "quick" }, gracePeriod: "1s" }],
  };
  const beside = await new FarletProcess(stock, {
    providers: [{ type: "simulated", node: "sim" }],
    kubelet: { nodeLeaseDuration: "8s" },
    controllers: { nodeLifecycle },
  }).start();
  onTestFinished(() => beside.dispose().then(() => hand.client.close()));
  const theirs = await hand.addNode({ timer: "quick" });
  const node = await hand.addNode({ timer: "quick", "farlet.io/provider": "other" });
  await eventually(() => hand.taints(node)).toEqual(["unreachable:NoExecute", "unreachable:NoSchedule"]);
  const versions = () =>
    Promise.all([node, "sim"].map(async (name) => (await hand.node(name))?.metadata?.resourceVersion));
  const before = await versions();
  // By then both controllers have made many passes.
  await eventually(() => hand.taints(theirs)).toContain("unreachable:NoExecute");
  expect(await versions()).toEqual(before);
  const writers = async (name: string) =>
    stock.kubectl([
      "get",
      "node",
      name,
      "--show-managed-fields",
      "-o",
      "jsonpath={.metadata.managedFields[*].manager}",
    ]);
  expect([await writers(node), await writers(theirs)]).toEqual([
    expect.stringContaining("farlet"),
    expect.not.stringContaining("farlet"),
  ]);
});
