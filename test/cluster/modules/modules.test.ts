// Modules on a Java base, over each tunnel.

import { connectAsync } from "mqtt";
import { describe, expect, test, vi } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import { timestamp } from "../../../src/kube/api/time.ts";
import { uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import type { JavaBase } from "../../support/java-base.ts";
import { jar, polls, tolerations, useModules, waitingFor } from "../../support/modules-fixture.ts";
import { condition, firstContainer } from "../../support/pods.ts";

const modules = useModules({ orphanGrace: "1s", unreachableAfter: "2m", deadAfter: "3m" });
const prefix = "virtual-kubelet.koupleless.io/";

const ready = (name: string, status?: string) => modules.pods.ready(name, status);
const waiting = (name: string, reason: string) => waitingFor(modules.pods, name, reason);
async function remove(name: string) {
  await modules.pods.client.delete(resources.pods, { namespace: modules.pods.namespace, name });
  await modules.pods.gone(name);
}

/** Changes the base as its next command arrives, too late for any list to tell. */
function beforeNextCommand(base: JavaBase, change: () => unknown) {
  vi.spyOn(base.faults, "shift").mockImplementationOnce(() => void change());
}
/** Keeps farlet from mending the base, until `faults` is emptied. */
const refuseCommands = (base: JavaBase) => base.faults.push(...Array<"conflict">(100).fill("conflict"));

async function askBaseline(tunnel: string, base: JavaBase, metadata: object = base.metadata) {
  if (tunnel === "http")
    return (
      await fetch(`${modules.urls.http}/queryBaseline`, { method: "POST", body: JSON.stringify(metadata) })
    ).json();
  base.baseline = undefined;
  await base.publish("queryBaseline", metadata);
  await eventually(() => base.baseline).toBeDefined();
  return base.baseline;
}

async function deploy(clusterName: string, container: object, { labels = {}, replicas = 1, more = {} } = {}) {
  const name = uniqueName("d");
  const { namespace, client } = modules.pods;
  const spec = {
    nodeSelector: { "base.koupleless.io/cluster-name": clusterName },
    tolerations,
    containers: [container],
    ...more,
  };
  await client.create(resources.deployments, {
    metadata: { namespace, name, labels: { [`${prefix}env`]: modules.env, ...labels } },
    spec: { replicas, selector: { matchLabels: { name } }, template: { metadata: { labels: { name } }, spec } },
  });
  return { name, replicas: async () => (await client.get(resources.deployments, { namespace, name })).spec?.replicas };
}

describe.concurrent.each(["mqtt", "http"] as const)("over %s", (tunnel) => {
  test("a heartbeat makes a Node with Koupleless's marks, a Lease, and memory from the metaspace", async () => {
    const base = await modules.base(tunnel, { maxMetaspace: 2 ** 28, clockOffsetMs: -60_000 });
    await eventually(async () => (await modules.getNode(base.node))?.status?.allocatable).toEqual({
      memory: "255Mi",
      pods: "65535",
    });
    const node = (await modules.getNode(base.node))!;
    expect(node.metadata?.labels).toMatchObject({
      type: "virtual-kubelet",
      "kubernetes.io/role": "agent",
      "kubernetes.io/hostname": "base-pod",
      [`${prefix}component`]: "vnode",
      [`${prefix}env`]: modules.env,
      "base.koupleless.io/name": "shop",
      "base.koupleless.io/version": "1.0.0",
      "base.koupleless.io/cluster-name": "default",
    });
    expect(node.spec?.taints).toContainEqual(
      expect.objectContaining({ key: tolerations[1].key, value: modules.env, effect: "NoExecute" }),
    );
    expect(node.status).toMatchObject({ capacity: { memory: "256Mi" }, addresses: [{ address: "127.0.0.1" }] });
    expect(condition(node, "Ready")?.status).toBe("True");
    expect(
      await modules.pods.client.find(resources.leases, { namespace: "kube-node-lease", name: base.node }),
    ).toBeDefined();
    await base.beat("DEACTIVATED");
    await eventually(() => modules.getNode(base.node)).toBeUndefined();
  });

  test("a pod is one install, and its deletion one uninstall", async () => {
    const base = await modules.base(tunnel);
    const name = await modules.run(base, jar("a", "1.0"));
    expect((await ready(name)).status).toMatchObject({ phase: "Running", podIP: "192.0.2.7" });
    await remove(name);
    expect(base.commands.map(({ name: command, body }) => [command, body])).toEqual([
      ["installBiz", { bizName: "a", bizVersion: "1.0", bizUrl: "https://example.test/a-1.0.jar" }],
      ["uninstallBiz", { bizName: "a", bizVersion: "1.0" }],
    ]);
    expect((await modules.getNode(base.node))?.status?.capacity?.memory).toBe("0");
  });

  test("a pod is Ready only with all its modules, and one that stops or is deactivated is mended", async () => {
    const base = await modules.base(tunnel);
    const name = await modules.run(base, jar("a", "1"), jar("b", "1"));
    await ready(name);
    base.set("a", "1", "RESOLVED");
    expect((await ready(name, "False")).status?.containerStatuses?.map((status) => status.ready)).toEqual([
      false,
      true,
    ]);
    base.set("a", "1", "DEACTIVATED");
    await ready(name);
    expect(
      base
        .sent("installBiz")
        .map(({ body }) => body.bizName)
        .toSorted(),
    ).toEqual(["a", "a", "b"]);
  });

  test("each state of a module shows in its container, and the pod runs on", async () => {
    const base = await modules.base(tunnel);
    refuseCommands(base);
    const name = await modules.run(base, jar("a", "1"));
    await waiting(name, "ContainerCreating");
    expect((await ready(name, "False")).status?.phase).toBe("Pending");
    const rows = {
      ACTIVATED: (time: string) => ({ running: { startedAt: time } }),
      RESOLVED: () => ({ waiting: { reason: "ContainerCreating" } }),
      DEACTIVATED: () => ({ waiting: { reason: "ModuleDeactivated" } }),
      BROKEN: () => ({ waiting: { message: "The module is BROKEN." } }),
      STOPPED: (time: string) => ({ terminated: { exitCode: 1, startedAt: time, finishedAt: time } }),
    };
    for (const [state, shown] of Object.entries(rows)) {
      base.set("a", "1", state);
      const [time, runs] = [timestamp(base.modules.get("a:1")!.changeTime), state === "ACTIVATED"];
      await eventually(async () => (await modules.pods.get(name))?.status).toMatchObject({
        phase: "Running",
        containerStatuses: [{ state: shown(time), ready: runs, started: runs }],
        conditions: expect.arrayContaining(
          ["Ready", "ContainersReady"].map((type) =>
            expect.objectContaining({ type, status: runs ? "True" : "False" }),
          ),
        ),
      });
    }
  });

  test("a failed install keeps its cause and is tried again, ever more slowly", async () => {
    const base = await modules.base(tunnel);
    const began = performance.now();
    const name = await modules.run(base, jar("a", "1", "https://example.test/broken/a-1.jar"));
    await waiting(name, "InstallFailed");
    await eventually(() => base.sent("installBiz").length).toBeGreaterThan(2);
    expect(performance.now() - began).toBeGreaterThan(1000 + 2000);
    await polls(base, 2);
    expect((await waiting(name, "InstallFailed")).message).toContain("IllegalStateException: no database");
  });

  test.for(["lose command", "lose reply", "conflict"] as const)(
    "an install and an uninstall complete despite a fault: %s",
    async (fault) => {
      const base = await modules.base(tunnel);
      base.faults.push(fault);
      const name = await modules.run(base, jar("a", "1"));
      await ready(name);
      base.faults.push(fault);
      await remove(name);
      expect(base.states()).toEqual([]);
    },
  );

  test("REPEAT_BIZ and NOT_FOUND_BIZ count as done, and a module that somebody else put there first stays", async () => {
    const base = await modules.base(tunnel);
    beforeNextCommand(base, () => base.set("theirs", "1", "ACTIVATED"));
    // The lists that show it come later than an install would be tried again.
    const hidden = vi.spyOn(base.modules, "values").mockImplementation(() => new Map().values());
    const user = await modules.run(base, jar("theirs", "1"));
    await eventually(() => base.commands).not.toEqual([]);
    await polls(base, 4);
    hidden.mockRestore();
    await ready(user);
    await remove(user);
    expect(base.states()).toEqual(["theirs:1 ACTIVATED"]);
    const name = await modules.run(base, jar("a", "1"));
    await ready(name);
    beforeNextCommand(base, () => base.modules.clear());
    await remove(name);
    expect(base.commands.map((command) => command.name)).toEqual(["installBiz", "installBiz", "uninstallBiz"]);
    expect((await modules.pods.events(user)).filter(({ type }) => type === "Warning")).toEqual([]);
    expect((await modules.pods.events(name)).filter(({ type }) => type === "Warning")).toEqual([]);
  });

  test("an install that ends deactivated is not Ready, and is mended", async () => {
    const base = await modules.base(tunnel);
    beforeNextCommand(base, () => (base.set("a", "0", "ACTIVATED"), refuseCommands(base)));
    const name = await modules.run(base, jar("a", "1"));
    await waiting(name, "ModuleDeactivated");
    await ready(name, "False");
    base.modules.delete("a:0");
    base.faults.length = 0;
    // Had it ever been shown running, this would be a restart.
    expect(firstContainer(await ready(name))?.restartCount).toBe(0);
    expect(base.states()).toEqual(["a:1 ACTIVATED"]);
  });

  test("a jar that holds another module is an error, and no loop", async () => {
    const base = await modules.base(tunnel);
    const name = await modules.run(base, jar("a", "1", "https://example.test/a-2.jar"));
    expect((await waiting(name, "ManifestMismatch")).message).toContain("holds the module a:2, and the pod names a:1");
    await eventually(base.states).toEqual([]);
    await polls(base, 5);
    expect(base.sent("installBiz")).toHaveLength(1);
  });

  test("two pods share a module until the last has gone", async () => {
    const base = await modules.base(tunnel);
    const names = [await modules.run(base, jar("a", "1")), await modules.run(base, jar("a", "1"))];
    await Promise.all(names.map((name) => ready(name)));
    await remove(names[0]);
    expect(base.sent("uninstallBiz")).toEqual([]);
    await remove(names[1]);
    expect(base.states()).toEqual([]);
  });

  test("a pod with the right jar takes over from one with the wrong jar, and no jar passes for another", async () => {
    const base = await modules.base(tunnel);
    const wrong = await modules.run(base, jar("a", "1", "https://example.test/a-2.jar"));
    await waiting(wrong, "ManifestMismatch");
    await ready(await modules.run(base, jar("a", "1")));
    await remove(wrong);
    const rebuilt = "https://example.test/rebuilt/a-1.jar";
    await ready(await modules.run(base, jar("a", "1", rebuilt)));
    expect(base.sent("installBiz").at(-1)?.body.bizUrl).toBe(rebuilt);
  });

  test("a field that the module does not get is warned of", async () => {
    const name = await modules.run(await modules.base(tunnel), { ...jar("a", "1"), args: ["x"] });
    await eventually(async () => (await modules.pods.events(name)).map(({ message }) => message)).toContainEqual(
      expect.stringContaining("spec.containers[0].args is ignored"),
    );
  });

  test("a base that comes back empty gets its modules again", async () => {
    const base = await modules.base(tunnel);
    const name = await modules.run(base, jar("a", "1"));
    await ready(name);
    base.modules.clear();
    await modules.pods.until(name, (pod) => firstContainer(pod)?.restartCount === 1 && firstContainer(pod)?.ready);
  });

  test("a new image swaps the module in place, with the version that the base names", async () => {
    const base = await modules.base(tunnel);
    const name = await modules.run(base, jar("a", "1"));
    const before = firstContainer(await ready(name))!;
    const image = "https://example.test/a-2.jar";
    await modules.pods.kubectl(["set", "image", `pod/${name}`, `a=${image}`]);
    const after = firstContainer(
      await modules.pods.until(name, (pod) => firstContainer(pod)?.image === image && firstContainer(pod)?.ready),
    )!;
    expect(after).toMatchObject({ restartCount: 1, containerID: "module://a:2" });
    expect(after.imageID).not.toBe(before.imageID);
    expect(base.states()).toEqual(["a:2 ACTIVATED"]);
  });

  test("a default Deployment rolls to a new version on one base", async () => {
    const clusterName = uniqueName("c");
    const base = await modules.base(tunnel, { clusterName });
    const { name } = await deploy(clusterName, jar("a", "1"));
    await eventually(base.states).toEqual(["a:1 ACTIVATED"]);
    const patch = { spec: { template: { spec: { containers: [jar("a", "2")] } } } };
    await modules.pods.kubectl(["patch", "deployment", name, "-p", JSON.stringify(patch)]);
    await modules.pods.kubectl(["rollout", "status", `deployment/${name}`]);
    expect(base.states()).toEqual(["a:2 ACTIVATED"]);
  });

  test("a module from a baseline has four times the grace for its pod to arrive", async () => {
    const clusterName = uniqueName("c");
    const base = await modules.base(tunnel, { clusterName });
    await deploy(clusterName, jar("a", "1"), { more: { schedulerName: "none" } });
    await eventually(() => askBaseline(tunnel, base)).toHaveLength(1);
    const began = performance.now();
    base.set("a", "1", "ACTIVATED");
    await eventually(base.states).toEqual([]);
    expect(performance.now() - began).toBeGreaterThan(4 * 1000);
  });

  test("peers follow the Ready bases down to 0, and a baseline has its cluster's modules", async () => {
    const clusterName = uniqueName("c");
    const labels = { [`${prefix}component`]: "module-deployment", [`${prefix}strategy`]: "peer" };
    const peer = await deploy(clusterName, jar("a", "1"), { labels });
    const optedOut = await deploy(clusterName, jar("b", "1"), {
      labels: { ...labels, [`${prefix}replicas-control`]: "true" },
      replicas: 0,
    });
    const plain = await deploy(clusterName, jar("c", "1"), { replicas: 0 });
    const foreign = await deploy(clusterName, jar("d", "1"), { labels: { ...labels, [`${prefix}env`]: "other" } });
    await eventually(peer.replicas).toBe(0);
    const bases = [await modules.base(tunnel, { clusterName }), await modules.base(tunnel, { clusterName })];
    await eventually(peer.replicas).toBe(2);

    expect([await optedOut.replicas(), await plain.replicas()]).toEqual([0, 0]);
    expect(await askBaseline(tunnel, bases[0])).toEqual([
      { bizName: "a", bizVersion: "1", bizUrl: jar("a", "1").image },
    ]);
    expect(await askBaseline(tunnel, bases[0], { ...bases[0].metadata, clusterName: "other" })).toEqual([]);
    await Promise.all(bases.map((base) => base.beat("deactivated")));
    await eventually(peer.replicas).toBe(0);
    expect(await Promise.all([optedOut, plain, foreign].map(({ replicas }) => replicas()))).toEqual([0, 0, 1]);
  });
});

test("after restarts of farlet and of the broker, nothing is deleted, installed again or replayed", async () => {
  const bases = [await modules.base("mqtt"), await modules.base("http")];
  const names = await Promise.all(bases.map((base) => modules.run(base, jar("a", "1"))));
  await Promise.all(names.map((name) => ready(name)));
  const uids = () => Promise.all(bases.map(async ({ node }) => (await modules.getNode(node))?.metadata?.uid));
  const before = await uids();
  await modules.farlet.kill();
  await modules.farlet.start();
  await Promise.all(bases.map((base) => polls(base, 8)));
  // A broker sends what it has retained before anything that is published later.
  const late = await connectAsync(modules.urls.mqtt);
  const retained: boolean[] = [];
  late.on("message", (_topic, _payload, { retain }) => retained.push(retain));
  await late.subscribeAsync("#");
  await eventually(() => retained).toContain(false);
  await late.endAsync(true);
  expect(retained).not.toContain(true);
  await modules.broker.stop();
  await modules.broker.start();
  await polls(bases[0], 2);
  await ready(await modules.run(bases[0], jar("b", "1")));
  expect(await uids()).toEqual(before);
  expect(bases.map(({ commands }) => commands.map(({ body }) => body.bizName))).toEqual([["a", "b"], ["a"]]);
  expect(firstContainer(await ready(names[1]))?.restartCount).toBe(0);
});
