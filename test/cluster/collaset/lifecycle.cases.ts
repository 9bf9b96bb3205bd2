import { expect, test } from "vitest";
import { podTransitionRules } from "../../../src/controllers/collaset/api/rule-kind.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import { images, isServing, key, labelsOf, partition, uids, withImage, type Space } from "../../support/collaset.ts";
import { eventually } from "../../support/eventually.ts";
import { condition, firstContainer } from "../../support/pods.ts";

const timeOf = (pod, label: string) => Number(BigInt(labelsOf(pod)[label]) / 1_000_000n);
const expecting = (expectedFinalizers: object) => ({
  "pod.kusionstack.io/available-conditions": JSON.stringify({ expectedFinalizers }),
});
const allAtOnce = { updateStrategy: { rollingUpdate: { maxUnavailable: "100%" } } };
const isIn = (step: string, id?: string) => (pod) => key.step(step, id) in labelsOf(pod);

export function lifecycleCases(fresh: () => Promise<Space>) {
  test("an updated pod leaves its Service, and is back no sooner than the delay after operate", async () => {
    const space = await fresh();
    await space.create(resources.services, "web", { selector: { app: "web" }, ports: [{ port: 80 }] });
    const isEndpoint = async () => (await space.list(resources.endpointSlices))[0]?.endpoints?.[0]?.conditions.ready;
    const [set] = await space.running({ updateStrategy: { operationDelaySeconds: 10 } });
    await eventually(isEndpoint).toBe(true);
    const seen = await space.record();
    await space.patchPod((await set.pods())[0], { finalizers: [key.traffic] });
    await set.edit(withImage("app:2"));
    await eventually(isEndpoint).toBe(false);
    await space.patchPod((await set.pods())[0], { finalizers: null });
    const [after] = await set.settled({ updatedAvailableReplicas: 1 });
    await seen.caughtUp([after]);
    const operated = seen.states.flat().find(isIn("operate"))!;
    expect([images([operated]), condition(operated, key.gate)!.status]).toEqual([["app:1"], "False"]);
    expect(labelsOf(operated)).toMatchObject({
      [key.step("operation-type")]: "update",
      [key.step("operation-permission", "update")]: expect.any(String),
    });
    expect(timeOf(after, key.available) - timeOf(operated, key.step("operate"))).toBeGreaterThanOrEqual(10_000);
    await eventually(isEndpoint).toBe(true);
  });

  test("of two pods that finalizers hold, a partition returns one untouched, and the other updates when let go", async () => {
    const space = await fresh();
    const [set, pods] = await space.running({ replicas: 2 }, allAtOnce);
    await Promise.all(pods.map((pod) => space.patchPod(pod, { finalizers: [key.traffic] })));
    await set.edit(withImage("app:2"));
    await set.until((all) => all.every(isIn("preparing")));
    await set.blocked("TrafficFinalizer", key.traffic);
    await set.edit(withImage("app:3"), partition(1));
    const middle = await set.until((all) => all.some(isServing));
    expect(images(middle)).toEqual(["app:1", "app:1"]);
    await space.patchPod(middle.find(isIn("preparing"))!, { finalizers: null });
    const after = await set.settled({ updatedReplicas: 1 });
    expect(after.map((pod) => `${images([pod])[0]} ${firstContainer(pod)!.restartCount}`).sort()).toEqual([
      "app:1 0",
      "app:3 1",
    ]);
  });

  test("a second edit while a pod waits for its expected finalizer starts a new lifecycle", async () => {
    const space = await fresh();
    const [set, [pod]] = await space.running();
    await space.patchPod(pod, {
      annotations: expecting({ lb: key.traffic, [`Service/${space.namespace}/gone`]: "never/comes" }),
    });
    const times: number[] = [];
    for (const image of ["app:2", "app:3"]) {
      await set.edit(withImage(image));
      const [waiting] = await set.until(([one]) => images([one])[0] === image && isIn("completing")(one));
      expect([isServing(waiting), condition(waiting, key.gate)!.status]).toEqual([false, "True"]);
      times.push(timeOf(waiting, key.step("operated")));
    }
    expect(times[1]).toBeGreaterThan(times[0]);
    await set.blocked("ExpectedFinalizer", `${pod.metadata.name}: waits for the finalizer ${key.traffic} to be added`);
    await space.patchPod(pod, { finalizers: [key.traffic] });
    expect(
      Object.keys(labelsOf((await set.settled())[0])).filter((name) => name.includes(".podopslifecycle.")),
    ).toEqual([]);
  });

  test("a recreate under PersistentSequence keeps to a rule's maxUnavailable of 1", async () => {
    const space = await fresh();
    await space.rule("one", { name: "one", availablePolicy: { maxUnavailableValue: 1 } });
    const spec = {
      replicas: 2,
      updateStrategy: { podUpgradePolicy: "Recreate" },
      namingStrategy: { podNamingSuffixPolicy: "PersistentSequence" },
    };
    const [set] = await space.running(spec, allAtOnce);
    await eventually(() => space.list(podTransitionRules)).toMatchObject([{ status: { targets: ["web-0", "web-1"] } }]);
    const seen = await space.record();
    await set.edit(withImage("app:2"));
    await seen.caughtUp(await set.settled({ updatedReplicas: 2 }));
    expect(seen.leastServing()).toBe(1);
  });

  test("a rule's minAvailable holds across the sets that it selects", async () => {
    const space = await fresh();
    await space.rule("most", { name: "most", availablePolicy: { minAvailableValue: "90%" } });
    const sets = await Promise.all(["a", "b"].map((name) => space.apply(name, { replicas: 3 }, allAtOnce)));
    await Promise.all(sets.map((set) => set.settled()));
    const seen = await space.record();
    await Promise.all(sets.map((set) => set.edit(withImage("app:2"))));
    await seen.caughtUp((await Promise.all(sets.map((set) => set.settled({ updatedReplicas: 3 })))).flat());
    expect(seen.leastServing()).toBe(5);
  });

  test("a label check holds a pod at either stage, and a check that farlet cannot run always does", async () => {
    const space = await fresh();
    const [set, [pod]] = await space.running();
    const needs = (name: string) => ({ name, labelCheck: { requires: { matchLabels: { [name]: "yes" } } } });
    const hook = { name: "hook", conditions: ["later"] };
    await space.rule(
      "checks",
      hook,
      needs("before"),
      { ...needs("after"), stage: "PostCheck" },
      { ...needs("never"), disabled: true },
    );
    await eventually(() => space.list(podTransitionRules)).toMatchObject([
      { status: { conditions: [{ status: "False" }] } },
    ]);
    await set.edit(withImage("app:2"));
    await set.blocked("UnsupportedRule", "the rule hook of PodTransitionRule checks: farlet cannot run conditions");
    await space.patchPod(pod, {
      annotations: { "podtransitionrule.kusionstack.io/skip-rule-conditions": '{"skipRules":["hook"]}' },
    });
    await set.blocked("TransitionRule", "before=yes");
    expect((await set.pods()).filter(isServing).filter(isIn("pre-check"))).toHaveLength(1);
    await space.label(pod, { before: "yes" });
    await set.blocked("TransitionRule", "after=yes");
    const [updated] = await set.pods();
    expect([images([updated]), condition(updated, key.gate)!.status]).toEqual([["app:2"], "False"]);
    await space.label(pod, { after: "yes" });
    await set.settled();
  });

  test.for(["Recreate", "Replace"])(
    "a PostCheck holds a pod that %s has made, and with it the rollout",
    async (podUpgradePolicy) => {
      const space = await fresh();
      await space.rule("smoke", {
        name: "smoke",
        stage: "PostCheck",
        labelCheck: { requires: { matchLabels: { ok: "" } } },
      });
      const [set, before] = await space.running({ updateStrategy: { podUpgradePolicy } });
      await set.edit(withImage("app:2"));
      await set.blocked("TransitionRule", "the rule smoke");
      const pods = await set.pods();
      expect(uids(pods.filter(isServing))).toEqual(podUpgradePolicy === "Replace" ? uids(before) : []);
      await space.label(pods.at(-1)!, { ok: "" });
      await set.settled({ replicas: 1, updatedAvailableReplicas: 1 });
    },
  );

  test("a pod that is deleted by hand is no longer available, and its traffic's controller is told", async () => {
    const space = await fresh();
    const [, [pod]] = await space.running();
    await space.patchPod(pod, { finalizers: [key.traffic] });
    await space.client.delete(resources.pods, pod.metadata);
    await eventually(async () => labelsOf(await space.pod(pod))).not.toHaveProperty([key.available]);
    expect(isIn("preparing", "pod-delete")(await space.pod(pod))).toBe(true);
  });

  test("another controller's operation goes through the lifecycle, and can be undone", async () => {
    const space = await fresh();
    const [set, [pod]] = await space.running({ updateStrategy: { rollingUpdate: { maxSurge: 1 } } });
    const begin = { [key.step("operating", "mine")]: "1", [key.step("operation-type", "mine")]: "restart" };
    for (const end of [
      { [key.step("operating", "mine")]: null },
      { [key.step("undo-operation-type", "mine")]: "restart" },
    ]) {
      await space.label(pod, begin);
      const [out] = await set.until(([one]) => isIn("operate", "mine")(one));
      expect([isServing(out), condition(out, key.gate)!.status]).toEqual([false, "False"]);
      await space.label(pod, end);
      const [back] = await set.until(([one]) => isServing(one));
      expect(Object.keys(labelsOf(back)).sort()).toEqual(Object.keys(labelsOf(pod)).sort());
    }
  });

  test("a pod is available only after minReadySeconds", async () => {
    const space = await fresh();
    const [, [pod]] = await space.running({ minReadySeconds: 3 });
    expect(
      timeOf(pod, key.available) - Date.parse(condition(pod, "Ready")!.lastTransitionTime!),
    ).toBeGreaterThanOrEqual(3000);
  });
}
