import { expect, onTestFinished, test, vi } from "vitest";
import { collaSets, resourceContexts } from "../../../src/controllers/collaset/api/collaset-kind.ts";
import { start, type InPlaceUpdater } from "../../../src/index.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";
import { cluster, temporaryDir } from "../../support/cluster.ts";
import {
  claimTemplate,
  emptyClaims,
  idOf,
  key,
  labelsOf,
  retention,
  uids,
  withImage,
  type Space,
} from "../../support/collaset.ts";
import { eventually } from "../../support/eventually.ts";
import type { FarletProcess } from "../../support/farlet.ts";
import { condition } from "../../support/pods.ts";

export function restartCases(fresh: () => Promise<Space>, controller: () => FarletProcess) {
  test("killed again and again in mid-rollout, it leaves no double ID, spare pod or stuck label, and then writes nothing", async () => {
    const space = await fresh();
    const seen = await space.record();
    const policies = ["InPlaceIfPossible", "Recreate", "Replace"];
    const sets = await Promise.all(
      policies.map((podUpgradePolicy) => {
        const rollingUpdate = podUpgradePolicy === "Replace" ? { maxSurge: 1 } : { maxUnavailable: 1 };
        return space.apply(
          podUpgradePolicy.toLowerCase(),
          { replicas: 4, updateStrategy: { podUpgradePolicy, rollingUpdate } },
          claimTemplate(),
          emptyClaims,
          retention({ whenScaled: "Delete" }),
        );
      }),
    );
    const edits = [{}, withImage("app:2"), { replicas: 6 }, withImage("app:3"), { replicas: 3 }];
    for (const [round, edit] of edits.entries()) {
      const before = seen.states.length;
      await Promise.all(sets.map((set) => set.edit(edit)));
      await vi.waitFor(() => expect(seen.states.length).toBeGreaterThan(round === 0 ? 1 : before + 2 * round), {
        interval: 1,
        timeout: 90_000,
      });
      await controller().kill();
      await controller().start();
    }
    for (const set of sets) {
      const pods = await set.settled({ replicas: 3, updatedReplicas: 3 });
      await eventually(set.ids).toEqual(pods.map(idOf));
      // These claims are never bound, so those that a replace left behind stay.
      const isKept = (claim) => labelsOf(claim).app === "replace" && !pods.map(idOf).includes(idOf(claim));
      await eventually(async () => (await set.claims()).filter((claim) => !isKept(claim)).map(idOf)).toEqual(
        pods.map(idOf),
      );
      await set.until(
        (all) =>
          !all.some((pod) => Object.keys(labelsOf(pod)).some((name) => /\.podopslifecycle|replace|delete/.test(name))),
      );
    }
    for (const pods of seen.states)
      expect(new Set(pods.map((pod) => `${labelsOf(pod).app} ${idOf(pod)}`)).size).toBe(pods.length);

    const kinds = [
      collaSets,
      resourceContexts,
      resources.pods,
      resources.controllerRevisions,
      resources.persistentVolumeClaims,
    ];
    const versions = async () =>
      (await Promise.all(kinds.map((kind) => space.list(kind)))).flat().map(({ metadata }) => metadata.resourceVersion);
    const settled = await versions();
    await controller().kill();
    await controller().start();
    // Once a later set is rolled out, the new process has been through these.
    await (await fresh()).running();
    expect(await versions()).toEqual(settled);
  });

  test("a library's updater takes over InPlaceOnly, and is asked again after it throws", async () => {
    await controller().kill("SIGTERM");
    const acts: string[] = [];
    const versionOf = ({ spec }) => spec.containers[0].env[0].value;
    const inPlaceOnly: InPlaceUpdater = {
      obstacle: ({ to }) => (versionOf(to) === "3" ? "there is no version 3" : undefined),
      edit: (pod, { to }) => void (pod.metadata.annotations = { ...pod.metadata.annotations, wanted: versionOf(to) }),
      act(pod) {
        if (acts.push(condition(pod, key.gate)!.status) === 1) throw new Error("the agent is away");
      },
      waitingFor: ({ metadata }) =>
        metadata.annotations?.loaded === metadata.annotations?.wanted ? undefined : "the agent",
    };
    const config = {
      kubeconfig: cluster.kubeconfig,
      stateDir: temporaryDir(),
      kubelet: { address: "127.0.0.1" },
      controllers: { collaSet: {} },
    };
    const running = start(config, { updaters: { inPlaceOnly }, log: silentLogger });
    onTestFinished(() => running.stop());
    const space = await fresh();
    const version = (value: string) => withImage("app:1", { env: [{ name: "VERSION", value }] });
    const [set, pods] = await space.running(version("1"), { updateStrategy: { podUpgradePolicy: "InPlaceOnly" } });
    await set.edit(version("2"));
    await set.blocked("Updating", "waits for the agent");
    expect(acts.slice(0, 2)).toEqual(["False", "False"]);
    await space.patchPod(pods[0], { annotations: { loaded: "2" } });
    expect(uids(await set.settled({ updatedReplicas: 1 }))).toEqual(uids(pods));
    await set.edit(version("3"));
    await set.blocked("CannotUpdate", "there is no version 3");
  });
}
