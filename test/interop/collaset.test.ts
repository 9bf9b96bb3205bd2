// One in-place rollout on each kind of node. That on a Node.js base is `examples/rollout.js`, which a test of `farlet dev` runs.

import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { childController } from "../../src/async/abort.ts";
import { findCgroupParents } from "../../src/pods/supervisor/cgroups/parents.ts";
import { cluster, ownCluster } from "../support/cluster.ts";
import { collaSetSpace, uids, withImage } from "../support/collaset.ts";
import { useContainerNode } from "../support/container-fixture.ts";
import { eventually } from "../support/eventually.ts";
import { FarletProcess } from "../support/farlet.ts";
import { needs } from "../support/interop.ts";
import { missingForKubelet, startKubelet } from "../support/kubelet.ts";
import { peer } from "../support/peering.ts";
import { clientOf, firstContainer } from "../support/pods.ts";
import { nodeIs } from "../support/remote-node.ts";
import { jobIdKey, useSlurmNode } from "../support/slurm-node.ts";

const missing = missingForKubelet();
const local = useContainerNode();
const slurm = useSlurmNode({ unwatched: true });
const over = childController();
const cleanups: (() => unknown)[] = [];
const places = {};
let images: string[];

beforeAll(async () => {
  const { registry } = local;
  const second = { files: { "/version": "2\n" } };
  const pushed = [
    await registry.push("app:1", { files: { "/version": "1\n" } }),
    await registry.push("app:2", second),
    await registry.pushTwin("app:same", "app:2", second),
  ];
  expect(pushed[2].digest).toBe(pushed[1].digest);
  images = pushed.map(({ reference }) => reference);
  Object.assign(places, { local: [cluster, local.node], slurm: [cluster, slurm.node] });
  const planes = [cluster];
  if (!missing) {
    const remote = await ownCluster();
    cleanups.unshift(() => remote.stop());
    const kubelet = await startKubelet({ ...remote, kubectl: remote.kubectlPath }, registry);
    cleanups.unshift(kubelet.stop);
    const west = await peer(remote);
    cleanups.unshift(west.stop);
    await nodeIs(west, "KubeletReady");
    planes.push(remote);
    Object.assign(places, { kubelet: [remote, kubelet.node], cluster: [cluster, west.node] });
  }
  for (const plane of planes) {
    const controller = await new FarletProcess(plane, { controllers: { collaSet: {} } }).start();
    cleanups.unshift(() => controller.kill("SIGTERM"));
  }
});

afterAll(async () => {
  over.abort();
  for (const cleanup of cleanups) await cleanup();
});

describe.concurrent("an in-place rollout keeps every pod", () => {
  test.for(["kubelet", "local", "cluster", "slurm"])(
    "on %s, also for a new tag of the same digest",
    async (kind, context) => {
      if (!places[kind]) needs(context, missing);
      const [plane, nodeName] = places[kind];
      const client = await clientOf(plane);
      cleanups.unshift(() => client.close());
      const space = await collaSetSpace(
        client,
        { template: { spec: { nodeName, automountServiceAccountToken: false } } },
        over.signal,
      );
      const container = (image: string, cpu = "100m") =>
        withImage(image, {
          command: ["sh", "-c", "cat /version; trap exit TERM; sleep 600 & wait"],
          resources: { requests: { cpu, memory: "32Mi" } },
        });
      const updateStrategy = { podUpgradePolicy: "InPlaceOnly", rollingUpdate: { maxUnavailable: 1 } };
      const [set, before] = await space.running({ replicas: 2, updateStrategy }, container(images[0]));
      const jobs = (pods) => pods.map(({ metadata }) => metadata.annotations?.[jobIdKey]);
      if (kind === "slurm") expect(jobs(before)).toEqual([expect.any(String), expect.any(String)]);
      const seen = await space.record();
      for (const round of [1, 2]) {
        await set.edit(container(images[round]));
        const after = await set.settled({ updatedAvailableReplicas: 2 });
        expect([uids(after), jobs(after)]).toEqual([uids(before), jobs(before)]);
        expect(after.map((pod) => firstContainer(pod)!.restartCount)).toEqual([round, round]);
        for (const { metadata } of after)
          await eventually(() => plane.kubectl(["logs", "-n", space.namespace, metadata.name])).toBe("2\n");
      }
      expect(seen.leastServing()).toBe(1);

      await set.edit(container(images[2], "200m"));
      const { cpu, memory } = findCgroupParents();
      const granted = async () => (await set.pods()).map((pod) => firstContainer(pod)?.resources?.requests?.cpu);
      if (kind === "slurm" || (kind === "local" && !(cpu && memory)))
        await set.blocked("CannotUpdate", "does not resize");
      else await eventually(granted).toEqual(["200m", "200m"]);
      expect(uids(await set.pods())).toEqual(uids(before));
      expect((await set.pods()).map((pod) => firstContainer(pod)!.restartCount)).toEqual([2, 2]);
      await set.remove();
      await set.gone();
    },
  );
});
