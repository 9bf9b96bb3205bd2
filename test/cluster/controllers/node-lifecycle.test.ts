// `replace` mode, on a control plane without kube-controller-manager.
// A node falls silent only if a label gives it a short timer, so a slow machine fails no healthy one.

import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { sleep } from "../../../src/async/time.ts";
import { start, type InstanceState, type Running } from "../../../src/index.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import type { Pod } from "../../../src/kube/api/types.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";
import { ownCluster, temporaryDir, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { handNodes, notReady, tolerating, unreachable, type HandNodes } from "../../support/hand-nodes.ts";
import { condition } from "../../support/pods.ts";

let plane: Awaited<ReturnType<typeof ownCluster>>;
let hand: HandNodes;
let farlet: Running;
let anchor: string;
const stateDir = join(temporaryDir(), "state");
const instances = new Map<string, InstanceState | Error>();
const lookups = new Map<string, number>();
const quick = { timer: "quick" };
/**
 * The controller takes a pause of half its shortest timer for an outage, and then holds each node for its grace period.
 * With the 2 s timer, a busy machine would so hold the nodes that have none for an hour.
 */
const patient = { timers: [{ nodeSelector: { timer: "patient" }, gracePeriod: "20s" }] };

async function restart(more: object = {}, providers: object[] = []) {
  await farlet?.stop();
  const timers = [
    { nodeSelector: quick, gracePeriod: "2s", startupGracePeriod: "4s" },
    { nodeSelector: { timer: "slow" }, gracePeriod: "10s" },
  ];
  const nodeLifecycle = {
    mode: "replace",
    monitorPeriod: "200ms",
    gracePeriod: "1h",
    startupGracePeriod: "1h",
    timers,
    evictionRate: 0.5,
    secondaryEvictionRate: 0.25,
    largeClusterSize: 4,
    orphanQuarantine: "3s",
    ...more,
  };
  function lookUp({ metadata }) {
    lookups.set(metadata.name, (lookups.get(metadata.name) ?? 0) + 1);
    const state = instances.get(metadata.name) ?? "unknown";
    if (state instanceof Error) throw state;
    return state;
  }
  const config = {
    stateDir,
    kubeconfig: plane.kubeconfig,
    kubelet: { address: "127.0.0.1" },
    providers,
    controllers: { nodeLifecycle },
  };
  farlet = start(config as never, { instances: [lookUp], log: silentLogger });
  await farlet.ready;
}

/** Each pass asks about a node that is not Ready. */
async function passes(node: string, count = 5) {
  const before = lookups.get(node) ?? 0;
  await eventually(() => lookups.get(node) ?? 0).toBeGreaterThan(before + count);
}
const isUnknown = (node: string) => eventually(() => hand.readiness(node)).toMatchObject({ status: "Unknown" });
const taintedAt = async (node: string) =>
  Date.parse((await hand.node(node))?.spec?.taints?.find(({ effect }) => effect === "NoExecute")?.timeAdded ?? "");
const evictedAt = async (pod: string) => {
  await eventually(() => hand.isEvicted(pod)).toBe(true);
  return Date.parse((await hand.pod(pod))!.metadata.deletionTimestamp!) - 30_000;
};
const terminate = (name: string) =>
  hand.client.delete(resources.pods, { namespace: hand.namespace, name }, { gracePeriodSeconds: 1 });

beforeAll(async () => {
  const apiServer = ["--disable-admission-plugins=DefaultTolerationSeconds"];
  plane = await ownCluster({ components: ["scheduler"], flags: { apiServer } });
  hand = await handNodes(plane);
  anchor = await hand.addNode();
  await restart();
});
afterAll(async () => {
  await farlet?.stop();
  hand?.client.close();
  await plane?.stop();
});

describe.concurrent("health", () => {
  test.for([
    ["True", 2000, "NodeStatusUnknown"],
    [null, 4000, "NodeStatusNeverUpdated"],
  ] as const)("a node that said %s turns Unknown no sooner than %i ms later", async ([ready, graceMs, reason]) => {
    const madeAt = Date.now();
    const node = await hand.addNode(quick, ready);
    await isUnknown(node);
    expect(Date.now() - madeAt).toBeGreaterThan(graceMs);
    expect((await hand.readiness(node))?.reason).toBe(reason);
  });

  test("a Lease alone or a status alone keeps a node, with a clock that is hours off and steps back", async () => {
    const [byLease, byStatus] = await Promise.all([hand.addNode({ timer: "slow" }), hand.addNode({ timer: "slow" })]);
    const silent = await hand.addNode({ timer: "slow" });
    for (let time = Date.now() - 5 * 3_600_000; (await hand.readiness(silent))?.status === "True"; time -= 1000) {
      await hand.renew(byLease, time);
      await hand.patchNode(
        byStatus,
        { status: { conditions: [{ type: "Ready", lastHeartbeatTime: new Date(time) }] } },
        "status",
      );
      await sleep(500);
    }
    for (const node of [byLease, byStatus]) expect((await hand.readiness(node))?.status).toBe("True");
  });
});

describe("with no short timer", () => {
  beforeAll(() => restart(patient));

  describe.concurrent("taints", () => {
    test("taints follow the conditions, never both, others' stay, and the pods turn not Ready", async () => {
      const node = await hand.addNode({}, "True", {
        spec: { taints: [{ key: "theirs", effect: "PreferNoSchedule" }] },
      });
      const spec = {
        nodeSelector: { "kubernetes.io/hostname": node },
        automountServiceAccountToken: false,
        containers: [{ name: "c", image: "none" }],
      };
      await hand.client.create(resources.pods, {
        metadata: { namespace: hand.namespace, name: "scheduled" },
        spec: { ...spec, tolerations: tolerating() },
      } as Pod);
      await eventually(async () => (await hand.pod("scheduled"))?.spec.nodeName).toBe(node);

      const pod = await hand.addPod(node);
      await hand.report(node, "False");
      await eventually(() => hand.taints(node)).toEqual([
        "not-ready:NoExecute",
        "not-ready:NoSchedule",
        "theirs:PreferNoSchedule",
      ]);
      await eventually(async () => condition(await hand.pod(pod), "Ready")?.status).toBe("False");
      const since = await taintedAt(node);
      await hand.patchNode(node, { metadata: { labels: { timer: "patient" } } });
      await eventually(() => hand.taints(node)).toEqual([
        "theirs:PreferNoSchedule",
        "unreachable:NoExecute",
        "unreachable:NoSchedule",
      ]);
      expect(await taintedAt(node)).toBe(since);

      await hand.patchNode(node, { metadata: { labels: { timer: null } }, spec: { unschedulable: true } });
      await hand.patchNode(node, { status: { conditions: [{ type: "DiskPressure", status: "True" }] } }, "status");
      await hand.report(node, "True");
      await eventually(() => hand.taints(node)).toEqual([
        "disk-pressure:NoSchedule",
        "theirs:PreferNoSchedule",
        "unschedulable:NoSchedule",
      ]);
    });

    test("a pod is evicted when its toleration runs out, and stays if that has no limit or it is a DaemonSet's", async () => {
      const node = await hand.addNode();
      const ownerReferences = [{ apiVersion: "apps/v1", kind: "DaemonSet", name: "d", uid: "d", controller: true }];
      const [none, zero, three, never] = await Promise.all(
        [[], tolerating(0), tolerating(3), tolerating()].map((list) => hand.addPod(node, list)),
      );
      const daemon = await hand.addPod(node, [], { ownerReferences });
      await hand.report(node, "False");
      await Promise.all([evictedAt(none), evictedAt(zero)]);
      expect((await evictedAt(three)) - (await taintedAt(node))).toBeGreaterThanOrEqual(3000);
      expect(condition(await hand.pod(three), "DisruptionTarget")).toMatchObject({
        status: "True",
        reason: "DeletionByTaintManager",
      });
      expect([await hand.isEvicted(never), await hand.isEvicted(daemon)]).toEqual([false, false]);
    });

    test("an operator's taint gets a time, its removal cancels, and a new pod of an old name starts afresh", async () => {
      const node = await hand.addNode();
      const lasting = (tolerationSeconds: number) => [
        { key: "theirs", operator: "Exists", effect: "NoExecute", tolerationSeconds },
      ];
      const [replaced, witness] = await Promise.all([hand.addPod(node, lasting(3)), hand.addPod(node, lasting(5))]);
      await hand.addTaint(node, { key: "theirs", effect: "NoExecute" });
      await eventually(() => taintedAt(node)).not.toBeNaN();
      await hand.client.delete(
        resources.pods,
        { namespace: hand.namespace, name: replaced },
        { gracePeriodSeconds: 0 },
      );
      await hand.addPod(node, lasting(3600), { name: replaced });
      await evictedAt(witness);
      expect(await hand.isEvicted(replaced)).toBe(false);

      const other = await hand.addNode();
      const [spared, later] = await Promise.all([hand.addPod(other, tolerating(10)), hand.addPod(node, lasting(3600))]);
      await hand.report(other, "False");
      await eventually(() => taintedAt(other)).not.toBeNaN();
      await hand.report(other, "True");
      await evictedAt(await hand.addPod(node, lasting(11)));
      expect([await hand.isEvicted(spared), await hand.isEvicted(later)]).toEqual([false, false]);
    });
  });

  describe.concurrent("zones", () => {
    async function zoneWith(ready: number, failing: number) {
      const labels = { "topology.kubernetes.io/zone": uniqueName("zone") };
      const add = (count: number, status: string | null) =>
        Promise.all(Array.from({ length: count }, () => hand.addNode(labels, status)));
      // Those that never reported count as not Ready, so the zone's state is set before any is tainted.
      const [, failed] = await Promise.all([add(ready, "True"), add(failing, null)]);
      await eventually(() => hand.taints(failed[0])).toEqual(["not-ready:NoSchedule"]);
      await passes(await hand.addNode({}, "False"), 1);
      await Promise.all(failed.map((node) => hand.report(node, "False")));
      return failed;
    }

    test.for([
      ["normal", 3, 3, 2000],
      ["wholly down", 0, 3, 2000],
      ["large and partly down", 2, 3, 4000],
    ] as const)("a zone that is %s is tainted at its rate", async ([, ready, failing, gapMs]) => {
      const madeAt = Date.now();
      const failed = await zoneWith(ready, failing);
      await eventually(() => Promise.all(failed.map(taintedAt))).not.toContainEqual(NaN);
      const times = await Promise.all(failed.map(taintedAt));
      // The times are whole seconds.
      expect(Math.max(...times) - madeAt).toBeGreaterThanOrEqual(gapMs * (failing - 1) - 1000);
      await eventually(() => Promise.all(failed.map(hand.held))).toEqual(failed.map(() => undefined));
    });

    test("a small zone that is partly down is not tainted, says why, and is once enough are back", async () => {
      const [first, ...rest] = await zoneWith(1, 3);
      await eventually(() => hand.held(first)).toBe("ZoneDisrupted");
      await passes(first, 15);
      for (const node of [first, ...rest]) expect(await hand.taints(node)).toEqual(["not-ready:NoSchedule"]);
      await hand.report(rest[0], "True");
      await eventually(() => hand.taints(first)).toContain("not-ready:NoExecute");
    });
  });

  describe.concurrent("the backend's word", () => {
    test("a backend's error or silence removes nothing, a node that is shut down loses its Terminating pods, and one that is gone loses all", async () => {
      const node = await hand.addNode({}, "False");
      const [running, stuck] = await Promise.all([hand.addPod(node), hand.addPod(node)]);
      await terminate(stuck);
      for (const state of [new Error("no answer"), "unknown", "exists"] as const) {
        instances.set(node, state);
        await passes(node);
        expect(await hand.pod(stuck)).toBeDefined();
      }
      instances.set(node, "shutDown");
      await eventually(() => hand.pod(stuck)).toBeUndefined();
      await eventually(() => hand.taints(node)).toContain("shutdown:NoSchedule");
      expect(await hand.isEvicted(running)).toBe(false);
      instances.set(node, "gone");
      await eventually(() => hand.node(node)).toBeUndefined();
      expect(await hand.pod(running)).toBeUndefined();
    });

    test("orphans go after the quarantine, unless their node is back, and out of service ends what is Terminating", async () => {
      const madeAt = Date.now();
      const orphan = await hand.addPod("never-was", tolerating(), { finalizers: ["example.com/hold"] });
      await eventually(async () => (await hand.pod(orphan))?.metadata.deletionGracePeriodSeconds).toBe(0);
      expect(Date.now() - madeAt).toBeGreaterThan(3000);
      expect([
        (await hand.pod(orphan))?.status?.phase,
        condition(await hand.pod(orphan), "DisruptionTarget")?.reason,
      ]).toEqual(["Failed", "DeletionByPodGC"]);

      const [down, up] = await Promise.all([hand.addNode({}, "False"), hand.addNode()]);
      const [onDown, onUp] = await Promise.all([hand.addPod(down), hand.addPod(up)]);
      await Promise.all([terminate(onDown), terminate(onUp)]);
      for (const node of [up, down])
        await hand.addTaint(node, { key: "node.kubernetes.io/out-of-service", effect: "NoSchedule" });
      await eventually(() => hand.pod(onDown)).toBeUndefined();
      await passes(down);
      expect(await hand.pod(onUp)).toBeDefined();
    });
  });
});

describe("restarts and outages", () => {
  test("a restart marks the pods that were left, and extends no countdown", async () => {
    await farlet.stop();
    const timeAdded = new Date(Date.now() + 1000).toISOString();
    const node = await hand.addNode({}, "Unknown", {
      spec: { taints: [{ key: unreachable, effect: "NoExecute", timeAdded }] },
    });
    const [left, counting] = await Promise.all([hand.addPod(node), hand.addPod(node, tolerating(3600))]);
    // As if the pod and its taint had been there for an hour.
    const hourAgo = new Date(Date.now() - 3_600_000).toISOString();
    const status = { conditions: [{ type: "PodScheduled", status: "True", lastTransitionTime: hourAgo }] };
    await hand.client.patch(
      resources.pods,
      { namespace: hand.namespace, name: counting },
      { status },
      { type: "strategic", subresource: "status" },
    );
    await hand.patchNode(node, { spec: { taints: [{ key: unreachable, effect: "NoExecute", timeAdded: hourAgo }] } });
    await restart(patient);
    await evictedAt(counting);
    await eventually(async () => condition(await hand.pod(left), "Ready")?.status).toBe("False");
  });

  test("a dry run says what it would do and does nothing, and a timeout ends what is Terminating", async () => {
    await restart({ dryRun: true, forceDeleteAfter: "1s" });
    const node = await hand.addNode(quick);
    const [pod, stuck] = await Promise.all([hand.addPod(node, []), hand.addPod(node)]);
    await terminate(stuck);
    const said = (name: string) =>
      plane.kubectl(["get", "events", "-A", `--field-selector=involvedObject.name=${name}`]);
    await eventually(() => said(pod)).toContain("farlet would evict it");
    await eventually(() => said(stuck)).toContain("farlet would delete it by force");
    expect([(await hand.readiness(node))?.status, await hand.taints(node), await hand.isEvicted(pod)]).toEqual([
      "True",
      ["not-ready:NoSchedule"],
      false,
    ]);
    await restart({ forceDeleteAfter: "1s" });
    await eventually(() => hand.pod(stuck)).toBeUndefined();
  });

  test("a provider's node that it no longer has goes with its pods", async () => {
    const provider = { type: "simulated", node: "sim", count: 2 };
    await restart({}, [provider]);
    const pod = await hand.addPod("sim-1");
    await restart({}, [{ ...provider, count: 1 }]);
    await hand.patchNode("sim-1", { metadata: { labels: quick } });
    await eventually(() => Promise.all([hand.node("sim-1"), hand.pod(pod)])).toEqual([undefined, undefined]);
    expect((await hand.readiness("sim-0"))?.status).toBe("True");
  });

  test("with all nodes down nothing is evicted, and when one returns the rest have their grace", async () => {
    await farlet.stop();
    await plane.kubectl(["delete", "nodes", "--all", "--wait=false"]);
    anchor = await hand.addNode();
    const node = await hand.addNode(quick);
    const pod = await hand.addPod(node, []);
    await hand.report(anchor, "False");
    await hand.report(node, "False");
    await hand.addTaint(node, { key: notReady, effect: "NoExecute" });
    await restart();
    await eventually(() => hand.held(node)).toBe("AllNodesDown");
    await eventually(() => hand.taints(node)).toEqual(["unreachable:NoSchedule"]);
    await passes(node);
    expect(await hand.isEvicted(pod)).toBe(false);
    const backAt = Date.now();
    await hand.report(anchor, "True");
    await evictedAt(pod);
    expect(Date.now() - backAt).toBeGreaterThan(2000);
  });

  test("an outage of the API server fails no node that beats again in its grace", async () => {
    const node = await hand.addNode({ timer: "slow" });
    const pod = await hand.addPod(node, []);
    const watched = await hand.addNode({}, "False");
    await passes(watched, 1);
    await plane.stopComponent("apiServer");
    // The passes go on, for longer than the node's grace.
    await passes(watched, 55);
    await plane.startComponent("apiServer");
    await hand.renew(node);
    await passes(watched, 10);
    expect([(await hand.readiness(node))?.status, await hand.isEvicted(pod)]).toEqual(["True", false]);
  });
});
