import { expect, test } from "vitest";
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
  retention,
  uids,
  withImage,
  type Space,
} from "../../support/collaset.ts";
import { eventually } from "../../support/eventually.ts";

const replacing = { updateStrategy: { podUpgradePolicy: "Replace" } };
const isHalf = (pod) => key.originName in labelsOf(pod) && !pod.metadata.deletionTimestamp;

export function replaceCases(fresh: () => Promise<Space>) {
  /** A replace whose new pod is not available until the test lets it go. */
  async function stuck(...parts: object[]) {
    const space = await fresh();
    await space.volumes(3);
    const claims = { ...claimTemplate("1Gi", "data", space.namespace), ...retention({ whenScaled: "Delete" }) };
    const [set, [origin, ...others]] = await space.running(held, claims, ...parts);
    const half = await set.replace(origin);
    await eventually(async () => (await set.claims()).every(({ status }) => status!.phase === "Bound")).toBe(true);
    const leaves = async (...pods) => {
      await set.until((all) => uids(all).join() === uids(pods).join());
      await eventually(set.ids).toEqual(pods.length > 0 ? pods.map(idOf) : undefined);
      await eventually(async () => (await set.claims()).map(idOf)).toEqual(pods.map(idOf));
    };
    return { space, set, origin, others, half, leaves };
  }

  test("excluding an origin does nothing until its replace ends, and then it is deleted", async () => {
    const { space, set, origin, half } = await stuck({ replicas: 2 });
    await set.edit({ replicas: 1, scaleStrategy: { podToExclude: names([origin]) } });
    await set.status({ replicas: 3, operatingReplicas: 0 });
    await eventually(space.events).toContain("ExcludeNotAllowed");
    await space.letGo(half);
    await set.settled({ replicas: 1 });
    expect([await space.pod(origin), (await set.ids())!.length]).toEqual([undefined, 1]);
  });

  test("excluding a replace's new pod waits for the replace, and the pod then runs with no owner", async () => {
    const { space, set, half, others, leaves } = await stuck({ replicas: 2 });
    await set.edit({ replicas: 1, scaleStrategy: { podToExclude: names([half]) } });
    await set.status({ replicas: 3, operatingReplicas: 0 });
    await space.letGo(half);
    await leaves(...others);
    const free = (await space.pod(half))!;
    expect([isServing(free), free.metadata.ownerReferences]).toEqual([true, undefined]);
  });

  test("under Replace each step of the partition updates one more", async () => {
    const space = await fresh();
    const [set] = await space.running({ replicas: 3 }, replacing);
    const seen = await space.record();
    for (const count of [3, 2, 1, 0]) {
      await set.edit(withImage("app:2"), partition(count));
      expect(
        images(await set.settled({ replicas: 3, updatedReplicas: 3 - count })).filter((image) => image === "app:1"),
      ).toHaveLength(count);
    }
    expect(seen.leastServing()).toBe(3);
  });

  test("to-replace gives a paired pod, and then removes the origin with its claim and ID", async () => {
    const { space, set, origin, half, leaves } = await stuck();
    expect(await set.entries()).toMatchObject([
      { id: 0, data: { ReplaceNewPodID: "1" } },
      { id: 1, data: { ReplaceOriginPodID: "0" } },
    ]);
    await eventually(async () => labelsOf(await space.pod(origin))[key.newId]).toBe("1");
    await set.blocked("Replacing", origin.metadata.name);
    await space.letGo(half);
    await leaves(half);
    await set.until(([pod]) => !isHalf(pod));
    expect(Object.keys((await set.entries())![0].data!).filter((name) => name.startsWith("Replace"))).toEqual([]);
  });

  test("removing to-replace keeps the origin, and clears the new pod, its claim and its ID away", async () => {
    const { space, set, origin, leaves } = await stuck();
    await space.label(origin, { [key.toReplace]: null });
    await leaves(origin);
    await set.until(([pod]) => isServing(pod) && !(key.newId in labelsOf(pod)));
  });

  test("a deleted new pod is made again on its ID, and takes over from a lost origin, whose claim stays", async () => {
    const { space, set, origin, half } = await stuck();
    await space.client.delete(resources.pods, half.metadata);
    const [, second] = await set.until(([, pod]) => pod && isHalf(pod) && pod.metadata.uid !== half.metadata.uid);
    expect([idOf(second), second.spec.volumes]).toEqual([idOf(half), half.spec.volumes]);
    await space.client.delete(resources.pods, origin.metadata);
    await eventually(set.ids).toEqual([idOf(second)]);
    expect([uids(await set.pods()), (await space.claims()).length]).toEqual([uids([second]), 2]);
  });

  test.for(["Recreate", "Replace", "InPlaceIfPossible"])(
    "under %s, a mended template discards the stuck new pod",
    async (podUpgradePolicy) => {
      const { set, origin, half } = await stuck({ updateStrategy: { podUpgradePolicy } });
      await set.edit(withImage("app:2"), { template: { spec: { readinessGates: null } } });
      const [pod] = await set.settled({ replicas: 1, updatedReplicas: 1 });
      expect(uids([origin, half])).not.toContain(pod.metadata.uid);
      expect([idOf(pod), await set.ids()]).toEqual([1, [1]]);
    },
  );

  test("scaling in an origin takes its unavailable new pod along, and the empty context goes", async () => {
    const { set, leaves } = await stuck();
    await set.edit({ replicas: 0 });
    await leaves();
  });

  test("naming both pods of a replace in podToDelete while scaling to 0 removes both", async () => {
    const { set, origin, half, leaves } = await stuck();
    await set.edit({ replicas: 0, scaleStrategy: { podToDelete: names([origin, half]) } });
    await leaves();
  });

  test("naming only the new pod in podToDelete waits for the replace, and then removes that pod", async () => {
    const { space, set, half, others, leaves } = await stuck({ replicas: 2 });
    await set.edit({ replicas: 1, scaleStrategy: { podToDelete: names([half]) } });
    await set.status({ replicas: 3, operatingReplicas: 0 });
    await space.letGo(half);
    await leaves(...others);
  });

  test.for([
    ["a rollback", { template: { spec: { readinessGates: null } } }],
    ["a higher partition", partition(1)],
  ] as const)("%s cancels a replace-update, and keeps the origin", async ([, edit]) => {
    const space = await fresh();
    const [set, pods] = await space.running(replacing);
    await set.edit(held);
    const [origin] = await set.until((all) => all.some(isHalf));
    expect(labelsOf(origin)["collaset.kusionstack.io/replaced-by-replace-update"]).toMatch(/^web-/);
    await set.edit(edit);
    await set.settled({ replicas: 1 });
    await eventually(async () => (await set.pods()).map(labelsOf)).toEqual(pods.map(labelsOf));
    expect(uids(await set.pods())).toEqual(uids(pods));
  });
}
