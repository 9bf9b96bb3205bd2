import { expect, test } from "vitest";
import { resourceContexts } from "../../../src/controllers/collaset/api/collaset-kind.ts";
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

export function scaleCases(fresh: () => Promise<Space>) {
  test("a privileged container, and a field that farlet does not know, reach the pod", async () => {
    const space = await fresh();
    const container = {
      securityContext: { privileged: true },
      resizePolicy: [{ resourceName: "cpu", restartPolicy: "RestartContainer" }],
    };
    const [set, [pod]] = await space.running(withImage("app:1", container), {
      template: { spec: { ofTomorrow: { a: 1 } } },
    });
    expect(pod.spec.containers[0]).toMatchObject(container);
    expect((await set.revisions())[0]).toMatchObject({
      data: { spec: { template: { spec: { ofTomorrow: { a: 1 } } } } },
    });
  });

  test("a set reaches its count, follows kubectl scale, and shows in kubectl get", async () => {
    const space = await fresh();
    const [set, pods] = await space.running({ replicas: 3 });
    await set.status({
      replicas: 3,
      scheduledReplicas: 3,
      readyReplicas: 3,
      availableReplicas: 3,
      updatedAvailableReplicas: 3,
      labelSelector: "app=web",
    });
    expect(pods.map(idOf)).toEqual([0, 1, 2]);
    expect(names(pods)).toEqual(Array(3).fill(expect.stringMatching(/^web-\w{5}$/)));
    await space.kubectl("scale", "cls/web", "--replicas=2");
    expect(uids(pods)).toEqual(expect.arrayContaining(uids(await set.settled({ replicas: 2, observedGeneration: 2 }))));
    expect(await space.kubectl("get", "cls")).toMatch(
      /DESIRED +CURRENT +AVAILABLE +UPDATED +UPDATED_READY .*\nweb +2 +2 +2 +2 +2 +2 +web-/,
    );
  });

  test("an old pod that is deleted comes back on the old revision", async () => {
    const space = await fresh();
    const [set] = await space.running({ replicas: 2 });
    await set.edit(withImage("app:2"), partition(1));
    const old = (await set.settled({ updatedReplicas: 1 })).find((pod) => images([pod])[0] === "app:1")!;
    await space.label(old, { [key.toDelete]: "" });
    const pods = await set.until(
      (all) => all.length === 2 && all.every(isServing) && !uids(all).includes(old.metadata.uid),
    );
    expect(images(pods)).toEqual(["app:1", "app:2"]);
    expect(images(pods.filter((pod) => idOf(pod) === idOf(old)))).toEqual(["app:1"]);
  });

  test("podToDelete swaps a pod, and with fewer replicas removes exactly that one", async () => {
    const space = await fresh();
    const [set, before] = await space.running({ replicas: 3 });
    await set.edit({ scaleStrategy: { podToDelete: names([before[1]]) } });
    const swapped = await set.until(
      (pods) => pods.length === 3 && pods.every(isServing) && pods[1].metadata.uid !== before[1].metadata.uid,
    );
    expect(swapped.map(idOf)).toEqual([0, 1, 2]);
    await set.edit({ replicas: 2, scaleStrategy: { podToDelete: names([before[0]]) } });
    expect(uids(await set.settled({ replicas: 2 }))).toEqual(uids(swapped.slice(1)));
    expect(await set.ids()).toEqual([1, 2]);
  });

  test("exclusion orphans a pod and its claim and frees the ID, and inclusion restores them", async () => {
    const space = await fresh();
    const [set, pods] = await space.running({ replicas: 3 }, claimTemplate());
    const claims = await set.claims();
    await set.edit({ replicas: 2, scaleStrategy: { podToExclude: names([pods[0]]) } });
    expect(uids(await set.settled({ replicas: 2 }))).toEqual(uids(pods.slice(1)));
    for (const resource of [resources.pods, resources.persistentVolumeClaims]) {
      const orphans = await space.list(resource, `${key.orphaned}=true`);
      expect(orphans.map(({ metadata }) => [metadata.ownerReferences, metadata.deletionTimestamp])).toEqual([
        [undefined, undefined],
      ]);
    }
    expect(await set.ids()).toEqual([1, 2]);
    await set.edit({
      replicas: 3,
      scaleStrategy: { podToExclude: [], podToInclude: [pods[0].metadata.name, "nobody"] },
    });
    expect(uids(await set.settled({ replicas: 3 }))).toEqual(uids(pods));
    await eventually(async () => uids(await set.claims())).toEqual(uids(claims));
    expect(await space.list(resources.persistentVolumeClaims, key.orphaned)).toEqual([]);
    expect(await set.ids()).toEqual([0, 1, 2]);
    await eventually(space.events).toContain("IncludeNotAllowed");
  });

  test("an excluded pod gets a substitute with a claim of its own, and to-delete still removes it", async () => {
    const space = await fresh();
    const [set, [pod]] = await space.running(claimTemplate());
    await space.label(pod, { "collaset.kusionstack.io/to-exclude": "true" });
    const [substitute] = await set.until(([one]) => one && isServing(one) && one.metadata.uid !== pod.metadata.uid);
    expect(substitute.spec.volumes).not.toEqual(pod.spec.volumes);
    await space.label(pod, { [key.toDelete]: "true" });
    await eventually(() => space.pod(pod)).toBeUndefined();
    expect(await space.list(resources.persistentVolumeClaims)).toHaveLength(2);
  });

  test("a pod with no revision can be included, and is recreated at the next update", async () => {
    const space = await fresh();
    const [set, [pod]] = await space.running({ replicas: 2 });
    await set.edit({ replicas: 1, scaleStrategy: { podToExclude: names([pod]) } });
    await set.settled({ replicas: 1 });
    await space.label(pod, { [key.revision]: null });
    await set.edit({ replicas: 2, scaleStrategy: { podToExclude: [], podToInclude: names([pod]) } }, partition(2));
    expect(uids(await set.settled({ replicas: 2, updatedReplicas: 1 }))).toContain(pod.metadata.uid);
    await set.edit(withImage("app:2"), partition(0));
    expect(uids(await set.settled({ updatedReplicas: 2 }))).not.toContain(pod.metadata.uid);
  });

  test("a context's entries that name a wrong owner are repaired, and so is a context that was deleted", async () => {
    const space = await fresh();
    const [set, pods] = await space.running({ replicas: 2 });
    const contexts = [0, 1, 7].map((id) => ({ id, data: { Owner: "someone" } }));
    await space.patch(resourceContexts, "web", { spec: { contexts } });
    await set.edit(withImage("app:2"));
    expect(uids(await set.settled({ updatedReplicas: 2 }))).toEqual(uids(pods));
    const right = [0, 1].map((id) => ({ id, data: { Owner: "web", Revision: expect.stringMatching(/^web-/) } }));
    await eventually(set.entries).toMatchObject(right);
    await space.client.delete(resourceContexts, { namespace: space.namespace, name: "web" });
    await eventually(set.entries).toMatchObject(right);
    expect(uids(await set.pods())).toEqual(uids(pods));
  });

  test("a scale-in removes pods in order while the others serve, and can be taken back", async () => {
    const space = await fresh();
    const [set, pods] = await space.running({ replicas: 5 }, held);
    const [unready, named, cheap, other, dear] = pods;
    const status = { conditions: [{ type: "test/go", status: "False" }] };
    await space.client.patch(
      resources.pods,
      unready.metadata,
      { status },
      { type: "strategic", subresource: "status" },
    );
    const cost = (pod, amount: string) =>
      space.patchPod(pod, { annotations: { "controller.kubernetes.io/pod-deletion-cost": amount } });
    await Promise.all([cost(cheap, "-5"), cost(dear, "5")]);
    await set.status({ availableReplicas: 4 });
    const seen = await space.record();
    const left = [unready, cheap, other, dear];
    await set.edit({ scaleStrategy: { podToDelete: names([named]) }, replicas: 4 });
    for (;;) {
      await set.until((now) => uids(now).sort().join() === uids(left).sort().join());
      if (left.length === 2) break;
      left.shift();
      await set.edit({ replicas: left.length });
    }
    await space.patchPod(other, { finalizers: [key.traffic] });
    await set.edit({ replicas: 1 });
    await set.blocked("TrafficFinalizer", other.metadata.name);
    await set.edit({ replicas: 2 });
    const after = await set.settled({ replicas: 2, operatingReplicas: 0 });
    expect(uids(after)).toEqual(uids([other, dear]));
    expect(Object.keys(labelsOf(after[0])).sort()).toEqual(Object.keys(labelsOf(other)).sort());
    expect(
      seen.states.every((all) => all.some((pod) => pod.metadata.uid === dear.metadata.uid && isServing(pod))),
    ).toBe(true);
  });

  test("sets that share a context share no ID, and one frees only its own", async () => {
    const space = await fresh();
    const shared = { replicas: 4, scaleStrategy: { context: "pool" } };
    const [a, b] = await Promise.all([space.apply("a", shared), space.apply("b", shared)]);
    const [ofA, ofB] = await Promise.all([a.settled(), b.settled()]);
    expect([...ofA, ...ofB].map(idOf).sort((x, y) => x - y)).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
    await a.remove();
    await a.gone();
    expect((await b.entries("pool"))!.map(({ id, data }) => [id, data!.Owner])).toEqual(
      ofB.map((pod) => [idOf(pod), "b"]),
    );
  });

  test("bad specs are refused when they are applied, and defaults are filled in", async () => {
    const space = await fresh();
    const expression = (operator: string, values?: string[], name = "app") => ({
      selector: { matchExpressions: [{ key: name, operator, values }] },
    });
    const sequence = { namingStrategy: { podNamingSuffixPolicy: "PersistentSequence" } };
    const rolling = (rollingUpdate: object) => ({ updateStrategy: { rollingUpdate } });
    const bad: [object, string][] = [
      [{ replicas: -1 }, "spec.replicas"],
      [{ selector: null }, "spec.selector: Required"],
      [{ selector: { matchLabels: { app: "other" } } }, "must match the template's labels"],
      [{ selector: { matchLabels: { "a b": "c" } } }, "each key must be a label's"],
      [expression("In", ["other"]), "must match the template's labels"],
      [expression("NotIn", ["web"]), "must match the template's labels"],
      [expression("Exists", undefined, "absent"), "must match the template's labels"],
      [expression("In"), "need values"],
      [expression("Like", ["web"]), "Unsupported value"],
      [{ template: { metadata: { labels: null } } }, "labels: Required"],
      [{ template: { spec: { containers: "c" } } }, "must be of type array"],
      [{ updateStrategy: { podUpgradePolicy: "Quick" } }, "Unsupported value"],
      [partition(-1), "partition"],
      [partition("half"), "partition"],
      [rolling({ maxUnavailable: 0 }), "only if maxSurge"],
      [{ updateStrategy: { podUpgradePolicy: "Replace", rollingUpdate: { maxSurge: "0%" } } }, "Replace needs"],
      [{ updateStrategy: { operationDelaySeconds: -1 } }, "operationDelaySeconds"],
      [{ scaleStrategy: { operationDelaySeconds: -1 } }, "operationDelaySeconds"],
      [{ scaleStrategy: { podToDelete: ["a"], podToExclude: ["a"] } }, "no pod may be in both"],
      [{ scaleStrategy: { podToDelete: ["a"], podToInclude: ["a"] } }, "no pod may be in both"],
      [{ scaleStrategy: { podToInclude: ["a"], podToExclude: ["a"] } }, "no pod may be in both"],
      [{ scaleStrategy: { persistentVolumeClaimRetentionPolicy: { whenScaled: "retain" } } }, "Unsupported value"],
      [{ namingStrategy: { podNamingSuffixPolicy: "Ordinal" } }, "Unsupported value"],
      [{ ...sequence, scaleStrategy: { podToExclude: ["a"] } }, "PersistentSequence allows no"],
      [{ ...sequence, scaleStrategy: { podToInclude: ["a"] } }, "PersistentSequence allows no"],
      [{ volumeClaimTemplates: [0, 1].flatMap(() => claimTemplate().volumeClaimTemplates) }, "names must differ"],
    ];
    for (const [spec, message] of bad)
      await expect(space.apply("web", spec), JSON.stringify(spec)).rejects.toThrow(message);
    const set = await space.apply("web", { replicas: null }, expression("NotIn", ["other"]));
    expect((await set.get()).spec).toMatchObject({
      replicas: 1,
      historyLimit: 20,
      updateStrategy: { podUpgradePolicy: "InPlaceIfPossible", rollingUpdate: { byPartition: {} } },
      namingStrategy: { podNamingSuffixPolicy: "Random" },
    });
    await expect(set.edit({ scaleStrategy: { context: "pool" } })).rejects.toThrow("context cannot change");
    await set.edit({ scaleStrategy: { context: "web" } });
    await set.edit(expression("Exists"), claimTemplate());
    await expect(set.edit(expression("In", ["web"]))).rejects.toThrow("selector cannot change");
  });

  test("PersistentSequence keeps names and host names, the older labels work, and a name is deleted once", async () => {
    const space = await fresh();
    const [set, pods] = await space.running({
      replicas: 2,
      namingStrategy: { podNamingSuffixPolicy: "PersistentSequence" },
    });
    const identities = (all) => all.map(({ metadata, spec }) => `${metadata.name} ${spec.hostname}`);
    await space.label(pods[0], { "podopslifecycle.kusionstack.io/to-delete": "1" });
    await set.edit({ scaleStrategy: { podToDelete: ["web-1"] } });
    const again = await set.until(
      (all) => all.length === 2 && all.every((pod) => isServing(pod) && !uids(pods).includes(pod.metadata.uid)),
    );
    expect([identities(pods), identities(again)]).toEqual([0, 1].map(() => ["web-0 web-0", "web-1 web-1"]));
    await space.label(again[0], { "podopslifecycle.kusionstack.io/to-replace": "true" });
    const last = await set.until((all) => names(all).join() === "web-1,web-2");
    expect(last[0].metadata.uid).toBe(again[1].metadata.uid);
  });

  test("a Failed pod is removed and made again, and a long name still gives pods", async () => {
    const space = await fresh();
    const set = await space.apply("long.".repeat(20) + "name", {
      selector: { matchLabels: { app: "a" } },
      template: { metadata: { labels: { app: "a" } }, spec: { nodeName: null } },
    });
    const [pod] = await set.until((pods) => pods.length === 1);
    await space.client.patch(
      resources.pods,
      pod.metadata,
      { status: { phase: "Failed" } },
      { type: "merge", subresource: "status" },
    );
    const [next] = await set.until((pods) => pods.length === 1 && pods[0].metadata.uid !== pod.metadata.uid);
    expect(idOf(next)).toBe(0);
  });
}
