import { expect, test } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import {
  claimTemplate,
  emptyClaims,
  held,
  isServing,
  withImage,
  key,
  mounted,
  names,
  retention,
  uids,
  type Space,
} from "../../support/collaset.ts";
import { eventually } from "../../support/eventually.ts";

const deleting = retention({ whenScaled: "Delete", whenDeleted: "Delete" });
const retaining = retention({ whenScaled: "Retain", whenDeleted: "Retain" });
const replacing = { updateStrategy: { podUpgradePolicy: "Replace" } };
const sorted = (list: string[]) => list.toSorted((a, b) => (a < b ? -1 : 1));

export function claimCases(fresh: () => Promise<Space>) {
  test("a pod with another set's claim can be included, and its update waits for leave to part with that claim", async () => {
    const space = await fresh();
    const web = await space.apply("web", claimTemplate(), { updateStrategy: { rollingUpdate: { byLabel: {} } } });
    const other = await space.apply("other", claimTemplate("1Gi", "foreign"));
    const [[pod]] = await Promise.all([other.settled(), web.settled()]);
    await other.edit({ replicas: 0, scaleStrategy: { podToExclude: names([pod]) } });
    await other.settled({ replicas: 0 });
    await space.patchPod(pod, {
      labels: { app: "web" },
      annotations: { "controller.kubernetes.io/pod-deletion-cost": "9" },
    });
    await web.edit({ replicas: 2, scaleStrategy: { podToInclude: names([pod]) } });
    expect(uids(await web.settled({ replicas: 2 }))).toContain(pod.metadata.uid);
    await eventually(async () => names(await web.claims())).toContain(mounted(pod)[0]);
    await space.label(pod, { [key.included]: "true" });
    await web.blocked("CannotUpdate", "would leave the data of foreign behind");
    await web.edit(emptyClaims);
    await web.settled({ updatedReplicas: 2 });
    expect(await space.claims()).toEqual([mounted(pod)[0], ...Array(2).fill(expect.stringMatching(/^web-data-/))]);
  });

  test("taking replicas out leaves one pod and every claim, and only whenScaled: Delete deletes any", async () => {
    const space = await fresh();
    // Writing the other half of the policy says nothing of this one.
    const [set, before] = await space.running({ replicas: 3 }, claimTemplate(), retention({ whenDeleted: "Retain" }));
    await set.edit({ replicas: null });
    await eventually(async () => (await set.ids())?.length ?? 0).toBeLessThan(2);
    expect([(await set.settled()).length, await space.claims()]).toEqual([1, sorted(before.flatMap(mounted))]);
    await set.edit({ replicas: 3 });
    expect((await set.settled({ replicas: 3 })).map(mounted)).toEqual(before.map(mounted));
    await set.edit({ replicas: 1 }, deleting);
    await eventually(space.claims).toEqual((await set.settled({ replicas: 1 })).flatMap(mounted));
  });

  test.for([
    ["more storage", claimTemplate("2Gi"), "asks for more storage"],
    ["another class", claimTemplate("1Gi", "data", "standrad"), "differs from its claim in storageClassName"],
    ["another name", claimTemplate("1Gi", "state"), "would leave the data of data behind"],
    ["an image under Replace", { ...withImage("app:2"), ...replacing }, "Replace would leave"],
  ] as const)(
    "%s would need empty claims, so it is refused, and a lost pod finds its data",
    async ([, edit, cause]) => {
      const space = await fresh();
      const [set, before] = await space.running({ replicas: 2 }, claimTemplate(), deleting);
      await set.edit(edit);
      await set.status({ Update: { status: "False", message: expect.stringContaining(cause) } });
      await eventually(space.events).toContain("UpdateFailed");
      expect(uids((await set.pods()).filter(isServing))).toEqual(uids(before));
      await space.client.delete(resources.pods, before[0].metadata);
      const after = await set.until((pods) => pods.filter(isServing).length === 2 && uids(pods)[0] !== uids(before)[0]);
      expect([after.map(mounted), await space.claims()]).toEqual([
        before.map(mounted),
        sorted(before.flatMap(mounted)),
      ]);
    },
  );

  test("a claim template that no pod has ever run on can be corrected", async () => {
    const space = await fresh();
    const set = await space.apply("web", claimTemplate("1Gi", "data", "standrad"), {
      template: { spec: { nodeName: null } },
    });
    const [first] = await set.until((pods) => pods.length === 1);
    await set.edit(claimTemplate());
    await set.until(([pod]) => pod && mounted(pod)[0] !== mounted(first)[0]);
  });

  test("where empty claims are allowed, the old one stays until its successor is bound and available", async () => {
    const space = await fresh();
    const sized = (storage: string) => claimTemplate(storage, "data", space.namespace);
    await space.volumes(1);
    const [set, [first]] = await space.running(sized("1Gi"), emptyClaims, deleting);
    const [old] = mounted(first);
    await eventually(set.claims).toMatchObject([{ status: { phase: "Bound" } }]);
    // No volume is that large. A simulated pod runs all the same.
    await set.edit(sized("3Gi"));
    expect(mounted((await set.settled({ updatedReplicas: 1 }))[0])).not.toEqual([old]);
    expect(await space.claims()).toContain(old);
    await space.rollout("undo", "web");
    expect(mounted((await set.settled({ updatedReplicas: 1 }))[0])).toEqual([old]);
    await eventually(space.claims).toEqual([old]);

    await space.volumes(1, "2Gi");
    await set.edit(sized("2Gi"), held);
    const [next] = await set.until(([pod]) => pod && mounted(pod)[0] !== old);
    await eventually(set.claims).toMatchObject([0, 1].map(() => ({ status: { phase: "Bound" } })));
    await set.blocked("NotReady");
    expect(await space.claims()).toContain(old);
    await space.letGo(next);
    await eventually(space.claims).toEqual(mounted(next));
  });

  test("Retain retains through a new name, to-replace, Replace and extra pods, which use their claim again", async () => {
    const space = await fresh();
    await space.volumes(5);
    const named = (name: string) => claimTemplate("1Gi", name, space.namespace);
    const [set, [first]] = await space.running(named("data"), retaining, emptyClaims);
    const all = mounted(first);
    async function keepsAll() {
      const [pod] = await set.settled({ replicas: 1, updatedReplicas: 1 });
      all.push(...mounted(pod));
      expect(await space.claims()).toEqual(sorted(all));
      return pod;
    }
    await set.edit(named("state"));
    const second = await keepsAll();
    await space.label(second, { [key.toReplace]: "true" });
    await eventually(() => space.pod(second)).toBeUndefined();
    await keepsAll();
    await set.edit(withImage("app:2"), replacing);
    await keepsAll();
    const counts = [];
    for (const image of ["app:3", "app:4"]) {
      await set.edit(withImage(image), {
        updateStrategy: { podUpgradePolicy: "Recreate", rollingUpdate: { maxSurge: 1 } },
      });
      await set.settled({ replicas: 1, updatedReplicas: 1 });
      expect(await space.claims()).toEqual(expect.arrayContaining(all));
      counts.push((await space.claims()).length);
    }
    expect(counts[1]).toBe(counts[0]);
  });

  test("no pod is made on a claim that another may still run on", async () => {
    const space = await fresh();
    const [set, [pod]] = await space.running(claimTemplate(), {
      template: { spec: { terminationGracePeriodSeconds: 1 } },
    });
    await space.patchPod(pod, { finalizers: ["test/lost-node"] });
    await space.client.delete(resources.pods, pod.metadata);
    await set.blocked("ClaimInUse", pod.metadata.name);
    expect(uids(await set.pods())).toEqual(uids([pod]));
    await space.patchPod(pod, { finalizers: null });
    const [next] = await set.until((pods) => pods.length === 1 && isServing(pods[0]));
    expect(mounted(next)).toEqual(mounted(pod));

    await space.label(next, { "kusionstack.io/control": null });
    await set.status({
      Scale: { status: "False", message: expect.stringContaining(`${next.metadata.name} still mounts`) },
    });
    expect(uids(await set.pods())).toEqual(uids([next]));
  });

  test("a claim whose class allows it is expanded under its running pod, and a rollback leaves it", async () => {
    const space = await fresh();
    const name = space.namespace;
    await space.client.create(resources.storageClasses, {
      metadata: { name },
      provisioner: "test/none",
      allowVolumeExpansion: true,
    });
    await space.volumes(1);
    const [set, pods] = await space.running(claimTemplate("1Gi", "data", name));
    await eventually(set.claims).toMatchObject([{ status: { phase: "Bound" } }]);
    const expanded = [
      { metadata: { name: mounted(pods[0])[0] }, spec: { resources: { requests: { storage: "2Gi" } } } },
    ];
    for (const storage of ["2Gi", "1Gi"]) {
      await set.edit(claimTemplate(storage, "data", name));
      expect(uids(await set.settled({ updatedReplicas: 1 }))).toEqual(uids(pods));
      await eventually(set.claims).toMatchObject(expanded);
    }
  });

  test("a deleted set takes its decorated pods along, and its claims if whenDeleted says so", async () => {
    const space = await fresh();
    await space.decorate("side", { template: { containers: [{ name: "side", image: "side:1" }] } });
    const [set] = await space.running({ replicas: 2 }, claimTemplate(), deleting);
    await set.remove();
    await set.gone();
    expect([await space.list(resources.pods), await set.entries()]).toEqual([[], undefined]);
    await eventually(() => space.list(resources.persistentVolumeClaims)).toEqual([]);
  });

  test.for(["background", "foreground"])(
    "by default a set leaves its claims for a successor, in a %s deletion",
    async (cascade) => {
      const space = await fresh();
      await space.decorate("side", { template: { containers: [{ name: "side", image: "side:1" }] } });
      const [set, before] = await space.running({ replicas: 2 }, claimTemplate());
      await space.kubectl("delete", "cls/web", `--cascade=${cascade}`);
      expect([await set.claims(), await space.list(resources.pods)]).toEqual([[], []]);
      const successor = await space.apply("web", claimTemplate("2Gi"));
      await successor.blocked("CannotCreate", "asks for more storage");
      await successor.edit(claimTemplate());
      const [pod] = await successor.settled();
      expect(mounted(pod)).toEqual(mounted(before[0]));
      expect(names(await successor.claims())).toEqual(before.flatMap(mounted));
    },
  );

  test("a running set with the same selector leaves another's retained claims alone", async () => {
    const space = await fresh();
    const [set] = await space.running(claimTemplate());
    const twin = await space.apply("twin", space.specOf("web"), claimTemplate());
    const [retained] = mounted((await twin.settled())[0]);
    await twin.remove();
    await twin.gone();
    await set.edit(withImage("app:2"));
    await set.settled({ updatedReplicas: 1 });
    const claim = await space.client.get(resources.persistentVolumeClaims, {
      namespace: space.namespace,
      name: retained,
    });
    expect([claim.metadata!.ownerReferences, claim.metadata!.deletionTimestamp]).toEqual([undefined, undefined]);
  });

  test("a pod that the selector no longer matches takes its claim along", async () => {
    const space = await fresh();
    const [set, [pod]] = await space.running(claimTemplate());
    await space.label(pod, { app: "debug" });
    const [substitute] = await set.until(([one]) => one && isServing(one) && one.metadata.uid !== pod.metadata.uid);
    expect(mounted(substitute)).not.toEqual(mounted(pod));
  });

  test("an orphaning deletion leaves pods and claims running, and the next set starts on no empty claim", async () => {
    const space = await fresh();
    const [set, pods] = await space.running({ replicas: 2 }, claimTemplate());
    const claims = sorted(pods.flatMap(mounted));
    await space.kubectl("delete", "cls/web", "--cascade=orphan");
    const left = [...(await space.list(resources.pods)), ...(await space.list(resources.persistentVolumeClaims))];
    expect(left.map(({ metadata }) => [metadata.name, metadata.deletionTimestamp])).toEqual(
      [...sorted(names(pods)), ...claims].map((name) => [name, undefined]),
    );
    expect(await set.entries()).toBeUndefined();
    await space.apply("web", { replicas: 2 }, claimTemplate());
    await set.blocked("ClaimInUse", "podToInclude");
    await set.edit({ scaleStrategy: { podToInclude: [pods[0].metadata.name] } });
    await set.status({ replicas: 1 });
    await space.client.delete(resources.pods, pods[1].metadata);
    const after = await set.settled({ replicas: 2 });
    expect(uids(after)).toContain(pods[0].metadata.uid);
    expect([sorted(after.flatMap(mounted)), await space.claims()]).toEqual([claims, claims]);
  });
}
