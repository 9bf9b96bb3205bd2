import { expect, test } from "vitest";
import { collaSets } from "../../../src/controllers/collaset/api/collaset-kind.ts";
import { ignoreNotFound } from "../../../src/kube/api/errors.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import { held, images, partition, uids, withImage, type Space } from "../../support/collaset.ts";

export function rolloutCases(fresh: () => Promise<Space>) {
  test("farlet rollout pauses, resumes, follows, lists and undoes", async () => {
    const space = await fresh();
    const [set, pods] = await space.running({ replicas: 2 });
    const says = async (...args: string[]) => {
      const { code, stdout, stderr } = await space.rollout(...args);
      expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
      return stdout;
    };
    expect(await says("pause", "cls", "web")).toBe("collaset/web paused\n");
    await space.patch(collaSets, "web", {
      metadata: { annotations: { "kubernetes.io/change-cause": "the second" } },
      spec: { replicas: 3, ...withImage("app:2") },
    });
    await set.status({ availableReplicas: 3, updatedReplicas: 0, Progressing: { reason: "Paused" } });
    expect(await says("status", "web", "--no-watch")).toMatch(
      /^\[ +\] 0 of 3 updated and available, 3 of 3 available; it is paused\n$/,
    );
    expect(await says("resume", "collaset/web")).toBe("collaset/web resumed\n");
    expect(await says("status", "web")).toMatch(
      /collaset\/web is rolled out: 3 of 3 updated and available, 3 of 3 available\n$/,
    );
    expect(await says("history", "web")).toMatch(
      /^REVISION +NAME +PODS +IMAGES +CHANGE-CAUSE\n1 +web-\w+ +0 +app:1 +<none>\n2 \* +web-\w+ +3 +app:2 +the second\n$/,
    );
    expect(await says("undo", "web")).toBe("collaset/web rolled back to revision 1\n");
    const after = await set.settled({ updatedReplicas: 3 });
    expect([images(after), uids(after.slice(0, 2))]).toEqual([["app:1", "app:1", "app:1"], uids(pods)]);
    expect(await space.rollout("undo", "web", "--to-revision", "9")).toMatchObject({
      code: 1,
      stderr: "farlet: there is no revision 9; there are: 2, 3\n",
    });
  });

  test("undo returns a canary, as does the old template, and the next template takes the same canary", async () => {
    const space = await fresh();
    const [set] = await space.running({ replicas: 3 }, partition(2));
    async function rolledOut(...tags: number[]) {
      expect(await space.rollout("status", "web")).toMatchObject({ code: 0 });
      expect(images(await set.pods())).toEqual(tags.map((tag) => `app:${tag}`));
    }
    await set.edit(withImage("app:2"));
    await rolledOut(1, 1, 2);
    await space.rollout("undo", "web");
    await rolledOut(1, 1, 1);
    await set.edit(withImage("app:2"), partition(1));
    await rolledOut(1, 2, 2);
    await set.edit(withImage("app:3"), partition(2));
    await rolledOut(1, 2, 3);
    await space.rollout("undo", "web");
    await rolledOut(1, 2, 2);

    await set.edit(withImage("app:4"), held);
    const isBroken = (pod) => images([pod])[0] === "app:4";
    const broken = (await set.until((pods) => pods.some(isBroken))).find(isBroken)!;
    await set.edit(withImage("app:1"), { template: { spec: { readinessGates: null } } });
    await space.client.delete(resources.pods, broken.metadata).catch(ignoreNotFound);
    await rolledOut(1, 1, 1);
  });

  test("a rollout that makes no progress passes its deadline, and farlet rollout status fails", async () => {
    const space = await fresh();
    const set = await space.apply("web", held, { progressDeadlineSeconds: 1 });
    expect(await space.rollout("status", "web")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("no progress for 1 s"),
    });
    await set.status({ Progressing: { status: "False", reason: "ProgressDeadlineExceeded" } });
    await space.letGo((await set.until((pods) => pods.length === 1))[0]);
    await set.settled();
    expect(await space.rollout("status", "absent")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("has no CollaSet absent"),
    });
  });
}
