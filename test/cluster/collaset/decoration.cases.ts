import { expect, test } from "vitest";
import { podDecorations } from "../../../src/controllers/collaset/api/decoration-kind.ts";
import { isServing, key, labelsOf, partition, uids, withImage, type Space } from "../../support/collaset.ts";
import { eventually } from "../../support/eventually.ts";

const sidecar = (image: string) => ({ template: { containers: [{ name: "side", image }] } });
const status = (space: Space, name: string) => async () =>
  (await space.client.find(podDecorations, { namespace: space.namespace, name }))?.status;

export function decorationCases(fresh: () => Promise<Space>) {
  test("a set's partition and a decoration's advance independently, in place, and a decoration's canary returns", async () => {
    const space = await fresh();
    await space.decorate("side", sidecar("side:1"));
    const [set, pods] = await space.running({ replicas: 3 });
    const heldBack = (count: number) => ({ updateStrategy: { rollingUpdate: { partition: count } } });
    for (const [ofSet, ofDecoration] of [
      [3, 3],
      [2, 3],
      [2, 1],
      [0, 1],
      [0, 0],
    ]) {
      await set.edit(withImage("app:2"), partition(ofSet));
      await space.patch(podDecorations, "side", { spec: { ...sidecar("side:2"), ...heldBack(ofDecoration) } });
      const count = (all, image: string) =>
        all.filter(({ spec }) => spec.containers.some((one) => one.image === image)).length;
      await set.until(
        (all) => all.every(isServing) && count(all, "app:1") === ofSet && count(all, "side:1") === ofDecoration,
      );
      await set.settled({ updatedReplicas: 3 - ofSet });
      await eventually(status(space, "side")).toMatchObject({
        matchedPods: 3,
        injectedPods: 3,
        updatedAvailablePods: 3 - ofDecoration,
      });
    }
    for (const [image, kept] of [
      ["side:3", 2],
      ["side:2", 3],
    ] as const) {
      await space.patch(podDecorations, "side", { spec: { ...sidecar(image), ...heldBack(2) } });
      await set.until((all) => all.filter(({ spec }) => spec.containers[0].image === "side:2").length === kept);
    }
    expect(uids(await set.pods())).toEqual(uids(pods));
  });

  test("decorations apply by weight, with their defaults, and one that is deleted leaves its pods first", async () => {
    const space = await fresh();
    const part = (name: string) => ({
      metadata: [
        { labels: { retained: name } },
        { patchPolicy: "Overwrite", labels: { overwritten: name } },
        { patchPolicy: "MergePatchJson", annotations: { json: JSON.stringify({ [name]: 1 }) } },
      ],
      initContainers: [{ name: "init", image: name }],
      primaryContainers: [{ env: [{ name: "BY", value: name }] }],
      volumes: [{ name: "v", configMap: { name } }],
      tolerations: [{ key: "t", value: name }],
    });
    await space.decorate("a", {
      weight: 10,
      template: { ...part("heavy"), containers: [{ name: "last", image: "x", injectPolicy: "AfterPrimaryContainer" }] },
    });
    await space.decorate("b", { template: { ...part("light"), containers: [{ name: "first", image: "x" }] } });
    await space.decorate("unmatched", { selector: null, ...sidecar("side:1") });
    const [set, [pod]] = await space.running();
    expect(pod).toMatchObject({
      metadata: { labels: { retained: "light", overwritten: "heavy" }, annotations: { json: '{"light":1,"heavy":1}' } },
      spec: {
        initContainers: [{ image: "light" }],
        containers: [{ name: "first" }, { name: "c", env: [{ name: "BY", value: "heavy" }] }, { name: "last" }],
        volumes: [{ configMap: { name: "heavy" } }],
        tolerations: expect.arrayContaining([{ key: "t", value: "heavy" }]),
      },
    });
    expect(
      JSON.parse(pod.metadata.annotations!["poddecoration.kusionstack.io/revisions"]).map(({ name }) => name),
    ).toEqual(["a", "b"]);
    await eventually(status(space, "a")).toMatchObject({
      details: [{ collaSet: "web", affectedReplicas: 1, pods: [{ name: pod.metadata.name }] }],
    });

    await space.patchPod(pod, { finalizers: [key.traffic] });
    await space.client.delete(podDecorations, { namespace: space.namespace, name: "a" });
    await set.blocked("TrafficFinalizer");
    expect(await status(space, "a")()).toBeDefined();
    await space.patchPod(pod, { finalizers: null });
    await eventually(status(space, "a")).toBeUndefined();
    const [after] = await set.settled();
    expect([after.spec.containers.length, labelsOf(after).overwritten]).toEqual([2, "light"]);
  });

  test("a decoration's own selector chooses who takes a revision, and one that overwrites what it selects settles", async () => {
    const space = await fresh();
    const [set, pods] = await space.running({ replicas: 2, template: { metadata: { labels: { tier: "plain" } } } });
    await space.decorate("side", {
      selector: { matchLabels: { tier: "plain" } },
      updateStrategy: { rollingUpdate: { selector: { matchLabels: { canary: "yes" } } } },
      template: {
        ...sidecar("side:1").template,
        metadata: [{ patchPolicy: "Overwrite", labels: { tier: "decorated" } }],
      },
    });
    await eventually(status(space, "side")).toMatchObject({
      details: [{ pods: [{ escaped: true }, { escaped: true }] }],
    });
    await space.label(pods[1], { canary: "yes" });
    await eventually(status(space, "side")).toMatchObject({ matchedPods: 2, updatedAvailablePods: 1 });
    const after = await set.settled();
    expect([after[0].metadata.uid, labelsOf(after[1]).tier]).toEqual([pods[0].metadata.uid, "decorated"]);
  });

  test("a bad decoration is refused when it is applied", async () => {
    const space = await fresh();
    const mount = (more: object) => ({
      primaryContainers: [{ volumeMounts: [{ name: "v", mountPath: "/v", ...more }] }],
    });
    for (const [template, message] of [
      [{ primaryContainers: [{ targetPolicy: "ByName" }] }, "needs a name"],
      [{ metadata: [{ patchPolicy: "MergePatchJson", labels: { a: "b" } }] }, "takes no labels"],
      [mount({ subPath: "a/../b" }), "no .."],
      [mount({ subPathExpr: "/a" }), "must be relative"],
      [mount({ subPath: "a", subPathExpr: "b" }), "exclude each other"],
      [mount({ mountPath: undefined }), "Required"],
    ] as const) {
      await expect(space.decorate("bad", { template })).rejects.toThrow(message);
    }
  });
}
