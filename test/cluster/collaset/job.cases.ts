import { expect, test } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import { held, idOf, key, labelsOf, names, uids, withImage, type Space } from "../../support/collaset.ts";
import { eventually } from "../../support/eventually.ts";
import { condition } from "../../support/pods.ts";

const pinned = (name: string) => ({ name, image: `${name}@sha256:${"a".repeat(64)}` });
const twoContainers = { template: { spec: { containers: [pinned("app"), pinned("proxy")] } } };
const restarts = (pod) => pod.status.containerStatuses.map(({ restartCount }) => restartCount).join();
const progress = (...steps: string[]) => ({ targetDetails: steps.map((one) => ({ progress: one })) });
const marksOn = ({ metadata }) => JSON.stringify([metadata.labels, metadata.annotations]).match(/farlet-job-/g);

export function jobCases(fresh: () => Promise<Space>) {
  test("a job replaces pods as far as its partition says, and two jobs on one pod both succeed", async () => {
    const space = await fresh();
    const [set, pods] = await space.running({ replicas: 3 }, held);
    const seen = await space.record();
    const job = await space.job("swap", "Replace", pods.slice(0, 2), { partition: 1 });
    const twin = await space.job("twin", "Replace", [pods[0]]);
    await Promise.all([job.status(progress("Processing", "Pending")), twin.status(progress("Processing"))]);
    const next = async () => {
      const isNew = (pod) => key.originName in labelsOf(pod) && !condition(pod, "test/go");
      const pod = (await set.until((all) => all.some(isNew))).find(isNew)!;
      await space.letGo(pod);
      return { progress: "Succeeded", extraInfo: { NewPod: pod.metadata.name } };
    };
    const first = await next();
    await job.status({ progress: "Processing", targetDetails: [first, { progress: "Pending" }] });
    await twin.status({ progress: "Succeeded", targetDetails: [first] });
    await expect(job.edit({ partition: 0 })).rejects.toThrow("partition cannot fall");
    await expect(job.edit({ targets: [{ name: "other" }] })).rejects.toThrow("targets cannot change");
    await job.edit({ partition: 2 });
    await job.status({ progress: "Succeeded", succeededPodCount: 2, targetDetails: [first, await next()] });
    const after = await set.settled({ replicas: 3 });
    expect(uids(after).filter((uid) => uids(pods).includes(uid))).toEqual([pods[2].metadata.uid]);
    await seen.caughtUp(after);
    expect(seen.leastServing()).toBe(3);
  });

  test("a job that is deleted or past its deadline cancels its replace, and one that has ended is removed", async () => {
    const space = await fresh();
    const [set, pods] = await space.running(held);
    const isAsBefore = async () => {
      const [pod] = await set.until((all) => all.length === 1 && !(key.toReplace in labelsOf(all[0])));
      expect(uids([pod])).toEqual(uids(pods));
    };
    const deleted = await space.job("deleted", "Replace", pods);
    await set.until((all) => all.length === 2);
    await deleted.remove();
    await isAsBefore();
    const late = await space.job("late", "Replace", [...pods, { name: "absent" }], { activeDeadlineSeconds: 1 });
    const targetDetails = ["DeadlineExceeded", "PodNotFound"].map((reason) => ({ error: { reason } }));
    await late.status({ progress: "Failed", failedPodCount: 2, targetDetails });
    await isAsBefore();
    await late.edit({ TTLSecondsAfterFinished: 1 });
    await eventually(late.get).toBeUndefined();
  });

  test("a replace fails if its pod is made anew first, with the claims that it was to lose", async () => {
    const space = await fresh();
    const [set, pods] = await space.running({ replicas: 2, updateStrategy: { rollingUpdate: { maxSurge: 1 } } }, held);
    const job = await space.job("swap", "Replace", pods);
    await job.status(progress("Processing", "Processing"));
    const all = await set.until((now) => now.length === 3);
    const paired = labelsOf(all.find((pod) => key.originName in labelsOf(pod))!)[key.originName];
    const index = pods.findIndex(({ metadata }) => metadata.name !== paired);
    await space.client.delete(resources.pods, pods[index].metadata);
    await eventually(job.get).toHaveProperty(
      `status.targetDetails.${index}.error.message`,
      expect.stringContaining("has its ID"),
    );
  });

  test("a job restarts the chosen containers in place, out of service and within the set's budget", async () => {
    const space = await fresh();
    const [set, pods] = await space.running({ replicas: 3 }, twoContainers);
    const seen = await space.record();
    const [a, b] = names(pods);
    const jobs = await Promise.all([
      space.job("one", "Restart", [{ name: a, containers: ["proxy"] }, { name: b }]),
      space.job("two", "Restart", [{ name: b, containers: ["app"] }]),
    ]);
    await Promise.all(jobs.map((job) => job.status({ progress: "Succeeded" })));
    const after = await set.until((all) => !all.some(marksOn));
    expect([uids(after), after.map(restarts)]).toEqual([uids(pods), ["0,1", "2,1", "0,0"]]);
    await seen.caughtUp(after);
    expect(seen.leastServing()).toBe(2);
    const restarted = seen.states.flat().find((pod) => restarts(pod) === "0,1")!;
    expect(condition(restarted, key.gate)!.status).toBe("False");

    await set.edit({ template: { spec: { containers: [{ name: "app", image: "app:2" }, pinned("proxy")] } } });
    expect(uids(await set.settled({ updatedAvailableReplicas: 3 }))).toEqual(uids(pods));
  });

  test("with no digest, a restart makes the pod anew once, and fails if it is only for some containers", async () => {
    const space = await fresh();
    const naming = { namingStrategy: { podNamingSuffixPolicy: "PersistentSequence" } };
    const [set, pods] = await space.running({ replicas: 3 }, naming, withImage("app:1"));
    const targets = [pods[0], { name: "web-1", containers: ["c"] }, { name: "web-2", containers: ["typo"] }];
    const job = await space.job("again", "Restart", targets);
    const failures = ["CannotRestart", "ContainerNotFound"].map((reason) => ({ error: { reason } }));
    await job.status({ progress: "Failed", targetDetails: [{ progress: "Succeeded" }, ...failures] });
    const after = await set.settled();
    expect(after.map(idOf)).toEqual([0, 1, 2]);
    expect(uids(after).map((uid) => uids(pods).includes(uid))).toEqual([false, true, true]);
  });

  test("a restart waits for a PodDisruptionBudget and for traffic, and a pod returns if the job goes", async () => {
    const space = await fresh();
    const [set, [pod]] = await space.running(twoContainers);
    await space.patchPod(pod, { finalizers: [key.traffic] });
    await space.create(resources.podDisruptionBudgets, "all", { selector: {}, minAvailable: 1 });
    await eventually(() => space.list(resources.podDisruptionBudgets)).toHaveProperty("0.status.currentHealthy", 1);
    const job = await space.job("held", "Restart", [pod]);
    await set.blocked("DisruptionBudget");
    await space.client.delete(resources.podDisruptionBudgets, { namespace: space.namespace, name: "all" });
    await set.blocked("TrafficFinalizer");
    await job.remove();
    const [back] = await set.until(([one]) => key.available in labelsOf(one) && !marksOn(one));
    expect(restarts(back)).toBe("0,0");
  });
}
