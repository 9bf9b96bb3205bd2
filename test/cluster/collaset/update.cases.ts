import { expect, test } from "vitest";
import { podDecorations } from "../../../src/controllers/collaset/api/decoration-kind.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import {
  claimTemplate,
  held,
  idOf,
  images,
  isServing,
  key,
  labelsOf,
  names,
  partition,
  uids,
  withImage,
  type Space,
} from "../../support/collaset.ts";
import { eventually } from "../../support/eventually.ts";
import { firstContainer } from "../../support/pods.ts";

const policy = (podUpgradePolicy: string) => ({ updateStrategy: { podUpgradePolicy } });
const rolling = (rollingUpdate: object) => ({ updateStrategy: { rollingUpdate } });
const withEnv = (value: string) => withImage("app:1", { env: [{ name: "A", value }] });
const sized = (cpu: string, more: object = {}) =>
  withImage("app:1", { resources: { limits: { cpu, memory: "64Mi" } }, ...more });
const failed = (reason: string, text: string) => ({ status: "False", reason, message: expect.stringContaining(text) });

export function updateCases(fresh: () => Promise<Space>, freshOnHost: () => Promise<Space>) {
  test.for([11, 12])(
    "%i: a new image restarts the container in the same pod, with or without a sidecar",
    async (item) => {
      const space = await fresh();
      if (item === 12) await space.decorate("side", { template: { containers: [{ name: "side", image: "side:1" }] } });
      const [set, [before]] = await space.running();
      await set.edit(withImage("app:2"));
      const [after] = await set.settled({ updatedAvailableReplicas: 1, operatingReplicas: 0 });
      expect(after.metadata.uid).toBe(before.metadata.uid);
      for (const field of ["containerID", "imageID"])
        expect(firstContainer(after)![field]).not.toBe(firstContainer(before)![field]);
      expect(after.status!.containerStatuses!.map(({ restartCount }) => restartCount)).toEqual(
        item === 12 ? [1, 0] : [1],
      );
      expect(after.metadata.annotations ?? {}).not.toHaveProperty(["collaset.kusionstack.io/last-pod-status"]);
      const { currentRevision, updatedRevision } = (await set.get()).status!;
      expect([currentRevision, labelsOf(after)[key.revision]]).toEqual([updatedRevision, updatedRevision]);
    },
  );

  test("under byLabel only a labelled pod is updated", async () => {
    const space = await fresh();
    const [set, pods] = await space.running({ replicas: 3 }, rolling({ byLabel: {} }));
    await set.edit(withImage("app:2"));
    await set.settled({ updatedReplicas: 0 });
    await space.label(pods[1], { [key.included]: "true" });
    const after = await set.settled({ updatedAvailableReplicas: 1 });
    expect(after.map((pod) => images([pod])[0])).toEqual(["app:1", "app:2", "app:1"]);
    expect(labelsOf(after[1])).not.toHaveProperty([key.included]);
  });

  test("updates go on while creates fail, and room in the quota lets them succeed", async () => {
    const space = await fresh();
    const [set, pods] = await space.running({ replicas: 2 }, rolling({ maxUnavailable: "100%" }));
    const quotas = { apiVersion: "v1", kind: "ResourceQuota", plural: "resourcequotas", namespaced: true };
    await space.create(quotas, "few", { hard: { pods: "2" } });
    await eventually(() => space.list(quotas)).toMatchObject([{ status: { used: { pods: "2" } } }]);
    await set.edit({ replicas: 40 }, withImage("app:2"));
    await set.status({
      replicas: 2,
      updatedAvailableReplicas: 2,
      Scale: failed("ScaleOutFailed", "exceeded quota"),
      Update: { status: "True" },
    });
    expect(uids(await set.pods())).toEqual(uids(pods));
    await set.edit({ replicas: 3 });
    await space.patch(quotas, "few", { spec: { hard: { pods: "3" } } });
    await set.settled({ replicas: 3, Scale: { status: "True" } });
  });

  test("a refused template is told and costs no pod, and a corrected template or decoration gives the missing ones", async () => {
    const space = await fresh();
    const [set, pods] = await space.running({ replicas: 2 }, policy("Recreate"));
    await set.edit({ replicas: 3 }, withImage("app:2", { ports: [{ containerPort: 70_000 }] }));
    await set.status({
      Scale: failed("ScaleOutFailed", "containerPort"),
      Update: failed("UpdateFailed", "containerPort"),
      operatingReplicas: 0,
    });
    expect(uids((await set.pods()).filter(isServing))).toEqual(uids(pods));
    await space.client.delete(resources.pods, pods[0].metadata);
    expect(
      images(
        await set.until(
          (all) => all.length === 2 && all.every(isServing) && all[0].metadata.uid !== pods[0].metadata.uid,
        ),
      ),
    ).toEqual(["app:1", "app:1"]);
    await set.edit(withImage("app:2"));
    await set.settled({ updatedReplicas: 3 });

    await space.decorate("side", { template: { containers: [{ name: "Not a name", image: "side:1" }] } });
    await set.status({ Update: failed("UpdateFailed", "with the decorations side") });
    await set.edit({ replicas: 4 });
    await set.status({ availableReplicas: 3, Scale: failed("ScaleOutFailed", "Not a name") });
    await space.patch(podDecorations, "side", {
      spec: { template: { containers: [{ name: "side", image: "side:1" }] } },
    });
    expect((await set.settled({ replicas: 4 })).map(({ spec }) => spec.containers.length)).toEqual([2, 2, 2, 2]);
  });

  test("metadata changes in place and keeps others' labels, and a new env recreates on the same ID and claim", async () => {
    const space = await fresh();
    const [set, [before]] = await space.running(claimTemplate(), {
      template: { metadata: { labels: { old: "1", "kusionstack.io/control": "true" } } },
    });
    await space.label(before, { theirs: "kept" });
    await set.edit({
      template: {
        metadata: { labels: { old: null, new: "", "kusionstack.io/control": null }, annotations: { note: "a && b" } },
      },
    });
    const [same] = await set.settled({ updatedReplicas: 1 });
    expect(same.metadata).toMatchObject({
      uid: before.metadata.uid,
      labels: { theirs: "kept", new: "" },
      annotations: { note: "a && b" },
    });
    expect([labelsOf(same).old, firstContainer(same)!.restartCount]).toEqual([undefined, 0]);
    await set.edit(withEnv("1"));
    const [other] = await set.settled({ updatedReplicas: 1 });
    expect(other.metadata.uid).not.toBe(before.metadata.uid);
    expect([idOf(other), other.spec.volumes]).toEqual([0, before.spec.volumes]);
  });

  test("a rollback reuses its revision, and history is trimmed but for what is in use", async () => {
    const space = await fresh();
    // Go and JavaScript encode these differently, and a revision's bytes must not change.
    const odd = { template: { metadata: { annotations: { "10": "<a & b>", "9": "\u2028" } } } };
    const [set] = await space.running({ replicas: 2, historyLimit: 1 }, odd);
    const [original] = names(await set.revisions());
    const kept = async () => (await set.revisions()).map(({ revision }) => revision).sort((a, b) => a - b);
    for (const version of [2, 3, 4, 5]) {
      await set.edit(withImage(`app:${version}`), partition(1));
      await set.settled({ updatedReplicas: 1 });
    }
    await eventually(kept).toEqual([1, 4, 5]);
    await set.edit(withImage("app:1"), partition(0));
    await set.settled({ updatedReplicas: 2, updatedRevision: original });
    await eventually(kept).toEqual([5, 6]);
  });

  test("a misspelt field is named and costs no pod, and a pod that is not Ready is named too", async () => {
    const space = await fresh();
    const [set, pods] = await space.running();
    await set.edit(withImage("app:1", { readinesProbe: {} }));
    await set.blocked("CannotUpdate", "does not know spec.containers[0].readinesProbe");
    await eventually(space.events).toContain("FieldIgnored");
    expect(uids((await set.pods()).filter(isServing))).toEqual(uids(pods));
    await set.edit(withImage("app:1"), held);
    await set.blocked("NotReady", "is not Ready (ReadinessGatesNotReady)");
    await set.status({ Available: { status: "False" } });
  });

  test("InPlaceOnly says what it cannot do, and leaves the pod in service", async () => {
    const space = await fresh();
    const [set, pods] = await space.running(policy("InPlaceOnly"));
    const seen = await space.record();
    await set.edit(withEnv("1"));
    await set.status({ Update: failed("UpdateFailed", "spec.containers[0].env"), Blocked: { reason: "CannotUpdate" } });
    expect(await space.rollout("status", "web")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("spec.containers[0].env"),
    });
    expect(seen.leastServing()).toBe(1);
    await set.edit(withImage("app:2"));
    expect(uids(await set.settled({ updatedReplicas: 1 }))).toEqual(uids(pods));
  });

  test.for(["InPlaceIfPossible", "Recreate", "Replace"])("%s keeps to maxUnavailable and maxSurge", async (name) => {
    const space = await fresh();
    const [set, pods] = await space.running(
      { replicas: 5 },
      policy(name),
      rolling({ maxUnavailable: name === "Replace" ? null : "40%" }),
    );
    for (const [image, budget, least, most] of [
      ["app:2", name === "Replace" ? { maxSurge: 1 } : {}, name === "Replace" ? 5 : 3, name === "Replace" ? 6 : 5],
      ["app:3", { maxUnavailable: 0, maxSurge: "21%" }, 5, 7],
    ] as const) {
      const seen = await space.record();
      await set.edit(withImage(image), rolling(budget));
      const after = await set.settled({ replicas: 5, updatedReplicas: 5 });
      await seen.caughtUp(after);
      expect(seen.leastServing()).toBeGreaterThanOrEqual(least);
      expect(seen.mostLive()).toBeLessThanOrEqual(most);
      expect(uids(after).filter((uid) => uids(pods).includes(uid))).toHaveLength(name === "InPlaceIfPossible" ? 5 : 0);
    }
  });

  test("a partition may be a percentage, and new IDs fill it before running pods do", async () => {
    const space = await fresh();
    const [set, pods] = await space.running({ replicas: 2 });
    await set.edit({ replicas: 4 }, withImage("app:2"), partition("75%"));
    const after = await set.settled({ replicas: 4, updatedReplicas: 1, expectedUpdatedReplicas: 1 });
    expect(after.map((pod) => images([pod])[0])).toEqual(["app:1", "app:1", "app:1", "app:2"]);
    expect(uids(after.slice(0, 2))).toEqual(uids(pods));
  });

  test("CPU is resized in place, and a change of class recreates", async () => {
    const space = await fresh();
    const [set, pods] = await space.running(sized("100m"));
    await set.edit(sized("0.2"));
    const [pod] = await set.settled({ updatedReplicas: 1 });
    expect(pod.metadata.uid).toBe(pods[0].metadata.uid);
    expect(firstContainer(pod)).toMatchObject({
      restartCount: 0,
      resources: { limits: { cpu: "200m" }, requests: { cpu: "200m" } },
    });
    await set.edit(
      withImage("app:1", { resources: { limits: { cpu: "200m", memory: "64Mi" }, requests: { cpu: "100m" } } }),
    );
    expect(uids(await set.settled({ updatedReplicas: 1 }))).not.toEqual(uids(pods));
  });

  test("on a node that cannot resize, InPlaceOnly puts the pod back and says so, and InPlaceIfPossible recreates", async () => {
    const space = await freshOnHost();
    const sleeper = { command: ["sleep", "600"] };
    const [set, [pod]] = await space.running(sized("10m", sleeper), policy("InPlaceOnly"));
    await set.edit(sized("20m", { ...sleeper, image: "app:2" }));
    await set.status({ availableReplicas: 1, operatingReplicas: 0, Update: failed("UpdateFailed", "does not resize") });
    const [same] = await set.pods();
    expect([same.metadata.uid, same.spec, firstContainer(same)!.restartCount]).toEqual([pod.metadata.uid, pod.spec, 0]);
    await set.edit(policy("InPlaceIfPossible"));
    expect((await set.settled({ updatedReplicas: 1 }))[0].spec.containers[0].resources!.limits!.cpu).toBe("20m");
  });
}
