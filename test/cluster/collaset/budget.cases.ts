import { expect, test } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import type { Pod } from "../../../src/kube/api/types.ts";
import { cluster } from "../../support/cluster.ts";
import { images, isServing, key, uids, withImage, type Space } from "../../support/collaset.ts";
import { eventually } from "../../support/eventually.ts";

const quotas = { apiVersion: "v1", kind: "ResourceQuota", plural: "resourcequotas", namespaced: true };
const budgets = resources.podDisruptionBudgets;
const policies = ["InPlaceIfPossible", "Recreate"];

export function budgetCases(fresh: () => Promise<Space>) {
  test("by default a rollout leaves three quarters in service", async () => {
    const space = await fresh();
    const [set] = await space.running({ replicas: 8 });
    const seen = await space.record();
    await set.edit(withImage("app:2"));
    await seen.caughtUp(await set.settled({ updatedReplicas: 8 }));
    expect(seen.leastServing()).toBe(6);
  });

  test("a template that is over the quota costs one pod, also when another is lost, and undo gives it back", async () => {
    const space = await fresh();
    const asking = (image: string, cpu: string) => withImage(image, { resources: { requests: { cpu } } });
    const [set] = await space.running(
      { replicas: 3, updateStrategy: { podUpgradePolicy: "Recreate" } },
      asking("app:1", "100m"),
    );
    await space.create(quotas, "few", { hard: { cpu: "500m" } });
    await eventually(() => space.list(quotas)).toMatchObject([{ status: { used: { cpu: "300m" } } }]);
    await set.edit(asking("app:2", "1"));
    await set.status({ terminatingReplicas: 0, Scale: { message: expect.stringContaining("exceeded quota") } });
    const left = await set.pods();
    expect(images(left.filter(isServing))).toEqual(["app:1", "app:1"]);
    await space.client.delete(resources.pods, left[0].metadata);
    const again = await set.until((pods) => pods.filter(isServing).length === 2 && !uids(pods).includes(uids(left)[0]));
    expect(images(again)).toEqual(["app:1", "app:1"]);
    await space.rollout("undo", "web");
    await set.settled({ availableReplicas: 3 });
  });

  test.for(policies)(
    "%s shares a PodDisruptionBudget with evictions, and a scale-in does not wait for it",
    async (podUpgradePolicy) => {
      const space = await fresh();
      const updateStrategy = { podUpgradePolicy, rollingUpdate: { maxUnavailable: "100%" } };
      const [set, pods] = await space.running({ replicas: 3, updateStrategy });
      await space.create(budgets, "web", { selector: { matchLabels: { app: "web" } }, maxUnavailable: 1 });
      const allows = (disruptionsAllowed: number) =>
        eventually(() => space.list(budgets)).toMatchObject([{ status: { disruptionsAllowed } }]);
      const seen = await space.record();
      await Promise.all(pods.map((pod) => space.patchPod(pod, { finalizers: [key.traffic] })));
      await set.edit(withImage("app:2"));
      // While the kind is new to Kubernetes, it fails to work the budget out, and farlet has it try again.
      await set.until((all) => all.filter(isServing).length === 2);
      await set.status({ Blocked: { message: expect.stringContaining("PodDisruptionBudget web") } });
      const {
        metadata: { name, namespace },
      } = (await set.pods()).find(isServing)!;
      const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace } };
      const path = `/api/v1/namespaces/${namespace}/pods/${name}/eviction`;
      const { stderr } = await cluster.tryKubectl(["create", "--raw", path, "-f", "-"], {
        input: JSON.stringify(eviction),
      });
      expect(stderr).toContain("would violate the pod's disruption budget");
      await Promise.all(pods.map((pod) => space.patchPod(pod, { finalizers: null })));
      await seen.caughtUp(await set.settled({ updatedReplicas: 3 }));
      // Kubernetes gives a place back once a new pod is Ready, which may be before farlet has labelled that pod.
      const isNew = (pod: Pod) => !uids(pods).includes(pod.metadata.uid);
      expect(seen.leastServing((pod) => isNew(pod) || isServing(pod))).toBe(2);
      await allows(1);

      await space.patch(budgets, "web", { spec: { maxUnavailable: 0 } });
      await allows(0);
      await set.edit({ replicas: 1 });
      await set.settled({ replicas: 1 });
      await set.remove();
      await set.gone();
    },
  );
}
