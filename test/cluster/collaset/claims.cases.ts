import { expect, test } from "vitest";
import * as resources from "../../../src/kube/resources.ts";
import { uniqueName } from "../../support/cluster.ts";
import { claimTemplate, isServing, withImage, key, names, uids, type Space } from "../../support/collaset.ts";
import { eventually } from "../../support/eventually.ts";

const retain = (when: string) => ({ scaleStrategy: { persistentVolumeClaimRetentionPolicy: { [when]: "Retain" } } });
const mounted = (pod) => pod.spec.volumes.map((volume) => volume.persistentVolumeClaim.claimName);

export function claimCases(fresh: () => Promise<Space>) {
  test("9: a pod with another set's claim can be included, and its update deletes that claim", async () => {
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
    await web.settled({ updatedReplicas: 2 });
    await eventually(async () => names(await space.list(resources.persistentVolumeClaims))).toEqual(
      Array(2).fill(expect.stringMatching(/^web-data-/)),
    );
  });

  test("10: a scale-in deletes claims, unless whenScaled retains them for the next pod", async () => {
    const space = await fresh();
    const [set] = await space.running({ replicas: 2 }, claimTemplate());
    await set.edit({ replicas: 1 });
    await eventually(set.claims).toHaveLength(1);
    await set.edit({ replicas: 2 }, retain("whenScaled"));
    const before = await set.settled({ replicas: 2 });
    await set.edit({ replicas: 0 });
    await eventually(set.entries).toBeUndefined();
    await set.edit({ replicas: 2 });
    expect((await set.settled({ replicas: 2 })).map(mounted)).toEqual(before.map(mounted));
    expect(await set.claims()).toHaveLength(2);
  });

  test("15: a claim template that its claims cannot follow gives new pods on new claims", async () => {
    const space = await fresh();
    const [set, before] = await space.running({ replicas: 2 }, claimTemplate());
    await set.edit(claimTemplate("2Gi"));
    const after = await set.settled({ updatedReplicas: 2 });
    expect(new Set([...uids(before), ...uids(after), ...[...before, ...after].flatMap(mounted)]).size).toBe(8);
    await eventually(async () => names(await set.claims())).toEqual(after.flatMap(mounted));
  });

  test("a claim whose class allows it is expanded under its running pod, and a rollback leaves it", async () => {
    const space = await fresh();
    const name = uniqueName("growing");
    await space.client.create(resources.storageClasses, {
      metadata: { name },
      provisioner: "test/none",
      allowVolumeExpansion: true,
    });
    const spec = {
      storageClassName: name,
      accessModes: ["ReadWriteOnce"],
      capacity: { storage: "1Gi" },
      csi: { driver: "test", volumeHandle: name },
    };
    await space.client.create(resources.persistentVolumes, { metadata: { name }, spec });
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

  test("34: a deleted set takes its decorated pods and its claims along", async () => {
    const space = await fresh();
    await space.decorate("side", { template: { containers: [{ name: "side", image: "side:1" }] } });
    const [set] = await space.running({ replicas: 2 }, claimTemplate());
    await set.remove();
    await set.gone();
    expect([await space.list(resources.pods), await set.entries()]).toEqual([[], undefined]);
    await eventually(() => space.list(resources.persistentVolumeClaims)).toEqual([]);
  });

  test.for(["background", "foreground"])(
    "34: whenDeleted: Retain leaves claims for a successor, in a %s deletion",
    async (cascade) => {
      const space = await fresh();
      await space.decorate("side", { template: { containers: [{ name: "side", image: "side:1" }] } });
      const [set, before] = await space.running({ replicas: 2 }, claimTemplate(), retain("whenDeleted"));
      await space.kubectl("delete", "cls/web", `--cascade=${cascade}`);
      expect([await set.claims(), await space.list(resources.pods)]).toEqual([[], []]);
      const [successor, [pod]] = await space.running(claimTemplate());
      expect(mounted(pod)).toEqual(mounted(before[0]));
      expect(names(await successor.claims())).toEqual(before.flatMap(mounted));
    },
  );

  test("a running set with the same selector leaves another's retained claims alone", async () => {
    const space = await fresh();
    const [set] = await space.running(claimTemplate());
    const twin = await space.apply("twin", space.specOf("web"), claimTemplate(), retain("whenDeleted"));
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

  test("an orphaning deletion leaves pods and claims running", async () => {
    const space = await fresh();
    const [set, pods] = await space.running(claimTemplate());
    await space.kubectl("delete", "cls/web", "--cascade=orphan");
    const left = [...(await space.list(resources.pods)), ...(await space.list(resources.persistentVolumeClaims))];
    expect(left.map(({ metadata }) => [metadata.name, metadata.deletionTimestamp])).toEqual(
      [...names(pods), ...mounted(pods[0])].map((name) => [name, undefined]),
    );
    expect(await set.entries()).toBeUndefined();
  });
}
