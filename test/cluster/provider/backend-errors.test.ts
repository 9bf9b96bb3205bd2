import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { defineProvider, PodRefusedError, type Running, type Workload } from "../../../src/index.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import { cluster, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { startFarlet } from "../../support/farlet.ts";
import { adminOf, openChannels } from "../../support/kubelet-port.ts";
import { condition, firstContainer, shell, workspace, type Workspace } from "../../support/pods.ts";

const node = uniqueName("faulty");
/** What `ensure` and `stop` do first, by pod name. */
const beforeEnsure = new Map<string, () => unknown>();
const beforeStop = new Map<string, () => unknown>();
const states = new Map<string, object>();
const calls: string[] = [];
const workloads = new Map<string, Workload>();
let listError: string | undefined = "the queue cannot be read";
let farlet: Running;
let pods: Workspace;
let elsewhere: Workspace;

const provider = defineProvider({
  type: "faulty",
  start(context) {
    context.setNode({ name: node, capacity: { cpu: "4" } });
    return {
      supports: "everything",
      async ensure({ metadata }) {
        calls.push(`ensure ${metadata.name}`);
        await beforeEnsure.get(metadata.name)?.();
        workloads.set(metadata.uid, metadata);
        context.report(metadata.uid, { containers: { c: { state: states.get(metadata.name) ?? { running: {} } } } });
      },
      async stop({ uid, name }) {
        calls.push(`stop ${name}`);
        await beforeStop.get(name)?.();
        workloads.delete(uid);
      },
      portForward: () => Promise.reject(new Error("no port is open")),
      list() {
        if (listError) throw new Error(listError);
        return [...workloads.values()];
      },
    };
  },
});

function fail(error: Error) {
  return () => {
    throw error;
  };
}

const never = { restartPolicy: "Never", containers: [shell("true")] };
const reasons = async (name: string) => (await pods.events(name)).map(({ type, reason }) => `${type} ${reason}`);

beforeAll(async () => {
  [pods, elsewhere] = await Promise.all([workspace(cluster, node), workspace(cluster, node)]);
  farlet = await startFarlet(cluster, { providers: [{ type: "faulty", node, namespaces: [pods.namespace] }] }, [
    provider,
  ]);
});

afterAll(async () => {
  await farlet.stop();
  pods.close();
  elsewhere.close();
});

test("while the backend cannot list its workloads, the node says why and nothing is started", async () => {
  await pods.apply("early", { ...never, nodeName: node });
  const ready = async () => condition(await pods.client.get(resources.nodes, { name: node }), "Ready");
  expect(await ready()).toMatchObject({ status: "False", message: listError });
  await pods.until("early", (pod) => firstContainer(pod)?.state?.waiting);
  expect(calls).toEqual([]);
  listError = undefined;
  await pods.ready("early");
});

describe.concurrent("an error of the backend", () => {
  test("that passes is shown and retried, and does not fail a Never pod", async () => {
    beforeEnsure.set("blip", fail(new Error("the backend is busy")));
    await pods.apply("blip", never);
    const waiting = await pods.until("blip", (pod) => pod.status?.reason);
    expect(waiting.status).toMatchObject({
      phase: "Pending",
      reason: "ProviderFailed",
      message: "the backend is busy",
    });
    await eventually(() => reasons("blip")).toContain("Warning ProviderFailed");
    await eventually(() => calls.filter((call) => call === "ensure blip").length).toBeGreaterThan(3);
    beforeEnsure.delete("blip");
    expect((await pods.ready("blip")).status?.reason).toBeUndefined();
  });

  test("that is permanent shows in the status and the events, and is not retried", async () => {
    beforeEnsure.set("refused", fail(new PodRefusedError("there is no such queue", "NoSuchQueue")));
    await pods.apply("refused", never);
    expect((await pods.phase("refused", "Failed")).status).toMatchObject({
      reason: "NoSuchQueue",
      message: "there is no such queue",
    });
    await eventually(() => reasons("refused")).toContain("Warning NoSuchQueue");
    expect(calls.filter((call) => call === "ensure refused")).toHaveLength(1);
  });

  test("in a report is named on the pod, which can still be deleted", async () => {
    states.set("garbled", { terminated: { exitCode: "0" } });
    await pods.apply("garbled", never);
    const { status } = await pods.until("garbled", (pod) => pod.status?.reason === "InvalidReport");
    expect(status?.message).toContain("containers.c.state.terminated.exitCode must be an integer");
    await pods.kubectl(["delete", "pod", "garbled"]);
  });

  test("in stopping keeps the pod in the API until the stop succeeds", async () => {
    beforeStop.set("stuck", fail(new Error("cannot cancel")));
    await pods.apply("stuck", never);
    await pods.ready("stuck");
    await pods.kubectl(["delete", "pod", "stuck", "--wait=false", "--grace-period=1"]);
    await eventually(() => calls.filter((call) => call === "stop stuck").length).toBeGreaterThan(3);
    expect((await pods.get("stuck"))?.status?.phase).toBe("Running");
    beforeStop.delete("stuck");
    await pods.gone("stuck");
  });

  test("that hangs delays no other pod, and its own stop waits for it", async () => {
    let release!: () => void;
    beforeEnsure.set("hanging", () => new Promise<void>((resolve) => (release = resolve)));
    const { metadata } = await pods.apply("hanging", never);
    await eventually(() => calls).toContain("ensure hanging");
    await pods.kubectl(["delete", "pod", "hanging", "--wait=false"]);
    await pods.apply("neighbour", never);
    await pods.ready("neighbour");
    expect(calls).not.toContain("stop hanging");
    release();
    await pods.gone("hanging");
    expect(workloads.has(metadata.uid)).toBe(false);
  });
});

describe.concurrent("a pod that is not served stays Pending with the reason", () => {
  test("in another namespace", async () => {
    await elsewhere.apply("foreign", never);
    const { status } = await elsewhere.until("foreign", (pod) => pod.status?.reason);
    expect(status).toMatchObject({ phase: "Pending", reason: "NamespaceNotServed" });

    // A status that claims that it runs gives it neither a workload nor a way onto the host.
    const claimed = {
      phase: "Running",
      containerStatuses: [{ ...status!.containerStatuses![0], state: { running: {} } }],
    };
    await elsewhere.kubectl([
      "patch",
      "pod",
      "foreign",
      "--subresource=status",
      "--type=merge",
      "-p",
      JSON.stringify({ status: claimed }),
    ]);
    await elsewhere.kubectl(["label", "pod", "foreign", "again=1"]);
    const url = `${cluster.server}/api/v1/namespaces/${elsewhere.namespace}/pods/foreign/portforward?ports=80`;
    await expect(openChannels(url, "v4.channel.k8s.io", await adminOf(cluster))).rejects.toThrow("is not running");
    await elsewhere.kubectl(["delete", "pod", "foreign"]);
    expect(calls.filter((call) => call.endsWith("foreign"))).toEqual([]);
  });

  test("of a DaemonSet", async () => {
    const labels = { app: "agent" };
    const template = { metadata: { labels }, spec: pods.manifest("", { containers: [shell("true")] }).spec };
    const daemonSet = {
      apiVersion: "apps/v1",
      kind: "DaemonSet",
      metadata: { name: "agent" },
      spec: { selector: { matchLabels: labels }, template },
    };
    await pods.kubectl(["create", "-f", "-"], { input: JSON.stringify(daemonSet) });
    const states = () =>
      pods.kubectl(["get", "pods", "-l", "app=agent", "-o", "jsonpath={.items[*].status['phase','reason']}"]);
    await eventually(states).toBe("Pending DaemonSetNotServed");
  });
});
