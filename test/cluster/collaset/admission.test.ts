// These webhooks see every set of a cluster, so they get a cluster of their own. The last tests stop farlet.

import { request } from "node:https";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { childController } from "../../../src/async/abort.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import type { Pod } from "../../../src/kube/api/types.ts";
import type { KubeClient } from "../../../src/kube/client/client.ts";
import { ownCluster } from "../../support/cluster.ts";
import * as sets from "../../support/collaset.ts";
import { eventually } from "../../support/eventually.ts";
import { FarletProcess } from "../../support/farlet.ts";
import { clientOf, condition } from "../../support/pods.ts";

const { isServing, key, labelsOf, uids, withImage } = sets;
const over = childController();
let plane: Awaited<ReturnType<typeof ownCluster>>;
let client: KubeClient;
let nodes: FarletProcess;
let farlet: FarletProcess;

const hooks = async () => (await client.find(resources.mutatingWebhookConfigurations, { name: "farlet" }))?.webhooks;
const step = (name: string) => key.step(name, "deletion-request");
const isUntouched = (pod?: Pod) => pod && isServing(pod) && !JSON.stringify(pod.metadata).includes("deletion-request");

async function fresh() {
  const base = { template: { spec: { nodeName: "sim", automountServiceAccountToken: false } } };
  const space = await sets.collaSetSpace(client, base, over.signal);
  const kubectl = (args: string[], input?: object) =>
    plane.tryKubectl(["-n", space.namespace, ...args], { input: input && JSON.stringify(input) });
  return {
    ...space,
    kubectl,
    applied: (...parts: object[]) =>
      kubectl(["apply", "-f", "-"], {
        apiVersion: "apps.kusionstack.io/v1alpha1",
        kind: "CollaSet",
        metadata: { name: "web" },
        spec: space.specOf("web", ...parts),
      }),
    /** One call. A pod that is still waiting for its turn is refused, and `kubectl drain` then asks again. */
    evict: ({ metadata: { name, namespace } }: Pod, deleteOptions = {}) =>
      kubectl(["create", "--raw", `/api/v1/namespaces/${namespace}/pods/${name}/eviction`, "-f", "-"], {
        apiVersion: "policy/v1",
        kind: "Eviction",
        metadata: { name, namespace },
        deleteOptions,
      }),
    async running(...parts: object[]) {
      const made = await space.running(...parts);
      await eventually(async () => JSON.stringify(await hooks())).toContain(space.namespace);
      return made;
    },
    async budget(spec: object, disruptionsAllowed: number) {
      await space.create(resources.podDisruptionBudgets, "web", { selector: {}, ...spec });
      const status = { disruptionsAllowed, expectedPods: expect.toSatisfy(Boolean) };
      await eventually(() => space.list(resources.podDisruptionBudgets)).toMatchObject([{ status }]);
    },
  };
}

beforeAll(async () => {
  plane = await ownCluster();
  nodes = new FarletProcess(plane, { providers: [{ type: "simulated", node: "sim" }] });
  farlet = new FarletProcess(plane, { admission: true, controllers: { collaSet: {} } });
  [client] = await Promise.all([clientOf(plane), nodes.start(), farlet.start()]);
  // It would take up to 30 s to find the new kinds.
  await plane.stopComponent("controllerManager");
  await plane.startComponent("controllerManager");
  // The API server learns of the registration through a watch.
  const space = await fresh();
  let tag = 0;
  await eventually(async () => (await space.applied(withImage(`app:${tag++}`, { name: "A" }))).stderr).toContain(
    "denied",
  );
});

afterAll(async () => {
  over.abort();
  await Promise.all([farlet?.kill(), nodes?.dispose()]);
  client?.close();
  await plane?.stop();
});

describe.concurrent("with admission", () => {
  test("kubectl delete waits for a drain that outlasts one call, and then succeeds", async () => {
    const space = await fresh();
    const [set, [pod]] = await space.running();
    await space.budget({ minAvailable: 1 }, 0);
    await space.patchPod(pod, { finalizers: [key.traffic] });
    const deleted = space.kubectl(["delete", "pod", pod.metadata.name]);
    const [draining] = await set.until(([one]) => step("preparing") in labelsOf(one));
    const requestOf = ({ metadata }: Pod) => metadata.annotations!["farlet.io/deletion-request"];
    const [renewed] = await set.until(([one]) => requestOf(one) !== requestOf(draining));
    expect([renewed.metadata.deletionTimestamp, condition(renewed, "Ready")!.status]).toEqual([undefined, "False"]);
    await space.patchPod(pod, { finalizers: null });
    expect(await deleted).toMatchObject({ code: 0, stderr: "" });
    expect(await space.pod(pod)).toBeUndefined();
    await set.settled({ availableReplicas: 1 });
  });

  test("kubectl delete also waits for the set's operationDelaySeconds", async () => {
    const space = await fresh();
    const [, [pod]] = await space.running({ scaleStrategy: { operationDelaySeconds: 9 } });
    const began = Date.now();
    expect(await space.kubectl(["delete", "pod", pod.metadata.name])).toMatchObject({ code: 0, stderr: "" });
    expect(Date.now() - began).toBeGreaterThanOrEqual(9000);
  });

  test("an eviction waits for its PodDisruptionBudget, and a request that is given up lapses", async () => {
    const space = await fresh();
    const [set, [a, b]] = await space.running({ replicas: 2 });
    await space.budget({ minAvailable: 2 }, 0);
    await eventually(async () => (await space.evict(a)).stderr).toMatch(
      /TooManyRequests.*waits until PodDisruptionBudget web has room/,
    );
    expect((await set.pods()).filter(isServing)).toHaveLength(2);
    await set.until((pods) => pods.every(isUntouched));
    await space.patch(resources.podDisruptionBudgets, "web", { spec: { minAvailable: 1 } });
    const seen = await space.record();
    await eventually(() => space.evict(b)).toMatchObject({ code: 0 });
    await seen.caughtUp(await set.until((pods) => pods.length === 2 && !uids(pods).includes(b.metadata.uid)));
    const drained = seen.states.flat().find((pod) => step("operate") in labelsOf(pod))!;
    expect([drained.metadata.name, drained.metadata.deletionTimestamp]).toEqual([b.metadata.name, undefined]);
    expect(uids(await set.pods())).toContain(a.metadata.uid);
  });

  test("evictions keep to the set's maxUnavailable", async () => {
    const space = await fresh();
    const [set, [a, b]] = await space.running({ replicas: 2 }, sets.held);
    await eventually(() => space.evict(a)).toMatchObject({ code: 0 });
    await eventually(async () => (await space.evict(b)).stderr).toContain("waits until maxUnavailable has room");
    const isNew = (pod: Pod) => !uids([a, b]).includes(pod.metadata.uid);
    await space.letGo((await set.until((pods) => pods.some(isNew))).find(isNew)!);
    await eventually(() => space.evict(b)).toMatchObject({ code: 0 });
  });

  test("the only pod of a budget that asks for none can be evicted", async () => {
    const space = await fresh();
    const [, [pod]] = await space.running();
    await space.budget({ maxUnavailable: 1 }, 1);
    await eventually(() => space.evict(pod)).toMatchObject({ code: 0 });
  });

  test("a dry run changes nothing, and no rule holds a forced delete, the garbage collector or a namespace", async () => {
    const space = await fresh();
    await space.rule("never", { name: "never", labelCheck: { requires: { matchLabels: { never: "" } } } });
    const [set, [pod]] = await space.running({ replicas: 2 });
    const { name } = pod.metadata;
    expect(await space.kubectl(["delete", "pod", name, "--dry-run=server"])).toMatchObject({ code: 0 });
    expect(await space.evict(pod, { dryRun: ["All"] })).toMatchObject({ code: 0 });
    expect((await space.pod(pod))!.metadata.resourceVersion).toBe(pod.metadata.resourceVersion);
    expect(await space.kubectl(["delete", "pod", name, "--force"])).toMatchObject({ code: 0 });
    await set.until((pods) => pods.filter(isServing).length === 2);
    await space.kubectl(["delete", "cls/web", "--cascade=foreground", "--wait=false"]);
    await eventually(set.pods).toEqual([]);
    await set.gone();
    await space.running();
    expect(await space.kubectl(["delete", "namespace", space.namespace])).toMatchObject({ code: 0 });
  });

  test("no rule holds the delete of a pod that a node controller evicts for a taint", async () => {
    const space = await fresh();
    await space.rule("never", { name: "never", labelCheck: { requires: { matchLabels: { never: "" } } } });
    const [, [{ metadata }]] = await space.running();
    const conditions = [
      {
        type: "DisruptionTarget",
        status: "True",
        reason: "DeletionByTaintManager",
        lastTransitionTime: new Date().toISOString(),
      },
    ];
    await client.patch(
      resources.pods,
      metadata,
      { status: { conditions } },
      { type: "strategic", subresource: "status" },
    );
    await client.delete(resources.pods, metadata);
    await eventually(() => client.find(resources.pods, metadata)).toBeUndefined();
  });

  test("an eviction in a set with maxSurge stands long enough for the extra pod to start", async () => {
    const space = await fresh();
    const [, [pod]] = await space.running({ updateStrategy: { rollingUpdate: { maxSurge: 1 } } }, sets.held);
    expect((await space.evict(pod)).stderr).toContain("TooManyRequests");
    const { since, until } = JSON.parse((await space.pod(pod))!.metadata.annotations!["farlet.io/deletion-request"]);
    expect(until - since).toBeGreaterThan(120_000);
  });

  test("a call without the registration's path changes nothing, and one with it deletes nothing", async () => {
    const space = await fresh();
    const [, [pod]] = await space.running();
    const { url, caBundle } = (await hooks())!.find(({ name }) => name === "collaset-delete.farlet.io")!.clientConfig;
    const { name, namespace } = pod.metadata;
    const body = JSON.stringify({
      apiVersion: "admission.k8s.io/v1",
      kind: "AdmissionReview",
      request: { uid: "u", operation: "DELETE", resource: { resource: "pods" }, namespace, name },
    });
    const call = (target: string) =>
      new Promise<string>((resolve, reject) => {
        request(target, { method: "POST", ca: atob(caBundle!), agent: false }, (answer) => resolve(text(answer)))
          .on("error", reject)
          .end(body);
      });
    for (const path of ["", "/", `/${"0".repeat(64)}`])
      expect(await call(url!.replace(/\/\w+$/, path))).toContain("no such webhook");
    expect(isUntouched(await space.pod(pod))).toBe(true);
    // Even with the path, only the API server deletes.
    expect(await call(url!)).toContain('"allowed"');
    await eventually(async () => isUntouched(await space.pod(pod))).toBe(true);
  });

  test("kubectl apply refuses a bad template, and only warns of what may pass", async () => {
    const space = await fresh();
    const mount = { volumeMounts: [{ name: "absent", mountPath: "/a" }] };
    expect((await space.applied(withImage("app:1", mount))).stderr).toMatch(
      /denied.*volumeMounts\[0\].name: Not found/,
    );
    expect((await space.applied(withImage("app:1", { comand: ["x"] }))).stderr).toMatch(
      /denied.*containers\[0\].comand/,
    );
    expect(await space.handle("web").get()).toBeUndefined();
    expect(await space.applied({ template: { spec: { serviceAccountName: "later" } } })).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/^Warning: .*later/),
    });
    expect(await space.applied()).toMatchObject({ code: 0, stderr: "" });
    await space.handle("web").settled();
    const inPlace = { updateStrategy: { podUpgradePolicy: "InPlaceOnly" } };
    expect((await space.applied(inPlace, withImage("app:1", { args: ["x"] }))).stderr).toMatch(
      /denied.*args cannot change in a running pod. To allow new pods, change podUpgradePolicy/,
    );
    expect(await space.applied(inPlace, withImage("app:2"))).toMatchObject({ code: 0, stderr: "" });
  });

  test("kubectl apply refuses an edit that would leave data behind, unless the set allows it", async () => {
    const space = await fresh();
    await space.volumes(1);
    const claims = (size: string) => sets.claimTemplate(size, "data", space.namespace);
    await space.applied(claims("1Gi"));
    await space.handle("web").settled();
    await eventually(() => space.handle("web").claims()).toMatchObject([{ status: { phase: "Bound" } }]);
    expect((await space.applied(claims("2Gi"))).stderr).toMatch(/denied.*its class allows no expansion/);
    expect(await space.applied(claims("2Gi"), sets.emptyClaims)).toMatchObject({ code: 0, stderr: "" });
  });
});

test("while farlet is down nothing is refused, and a fault from then holds up no later edit", async () => {
  const space = await fresh();
  const [, [a, b]] = await space.running({ replicas: 2 });
  const before = await hooks();
  expect(before!.map(({ name, failurePolicy }) => `${name} ${failurePolicy}`)).toEqual(
    ["check", "delete", "evict"].map((name) => `collaset-${name}.farlet.io Ignore`),
  );
  await farlet.kill();
  expect(await space.kubectl(["delete", "pod", a.metadata.name])).toMatchObject({ code: 0 });
  expect(await space.evict(b)).toMatchObject({ code: 0 });
  const bad = { volumeMounts: [{ name: "absent", mountPath: "/a" }] };
  expect(await space.applied(withImage("app:1", bad))).toMatchObject({ code: 0 });
  await farlet.start();
  expect(await hooks()).toEqual(before);
  expect(await space.applied(withImage("app:2", bad))).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/^Warning: .*Not found/),
  });
});

test("sets run on with rights that lack OperationJob", async () => {
  await farlet.kill();
  const { items } = JSON.parse(await plane.kubectl(["get", "clusterroles", "-o", "json"]));
  for (const role of items.filter(({ rules }) => JSON.stringify(rules).includes("operationjobs"))) {
    role.rules = role.rules.filter((rule) => !rule.resources[0].startsWith("operationjobs"));
    await plane.kubectl(["replace", "-f", "-"], { input: JSON.stringify(role) });
  }
  await farlet.start();
  expect(farlet.log).toContain("OperationJobs are not run");
  await (await fresh()).running();
});
