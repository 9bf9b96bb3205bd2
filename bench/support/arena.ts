// A fresh etcd and API server for one contender's round, with the means to load and to observe it.

import { rmSync } from "node:fs";
import { childController } from "../../src/async/abort.ts";
import { Changes, inSeconds } from "../../src/async/changes.ts";
import * as resources from "../../src/kube/api/resources.ts";
import { KubeClient } from "../../src/kube/client/client.ts";
import { loadConnection } from "../../src/kube/client/connection/load.ts";
import { silentLogger as log } from "../../src/telemetry/log.ts";
import { ownCluster, temporaryDir } from "../../test/support/cluster.ts";
import { clientOf, condition } from "../../test/support/pods.ts";
import { contenders, launch, type ContenderName } from "./contenders.ts";
import { inLanes } from "./lanes.ts";

export type Arena = Awaited<ReturnType<typeof openArena>>;

const namespace = "default";
const patienceSeconds = 120;

async function openArena() {
  const dir = temporaryDir();
  // With that feature the API server refuses KWOK's watches, because etcd 3.4 cannot serve it.
  const plane = await ownCluster({ dir, components: [], flags: { apiServer: ["--feature-gates=WatchList=false"] } });
  const client = await clientOf(plane);
  await client.create(resources.serviceAccounts, { metadata: { namespace, name: "default" } });
  // The API server encodes an event once for all watchers of one format, so ours is a format that no contender uses.
  const headers = { accept: "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1" };
  const observer = new KubeClient({ ...(await loadConnection({ kubeconfig: plane.kubeconfig })), headers }, { log });
  const over = childController();
  const started: ReturnType<typeof launch>[] = [];

  const createPod = (name: string, nodeName: string) =>
    client.create(resources.pods, {
      metadata: { namespace, name },
      spec: { nodeName, containers: [{ name: "c", image: "app:1" }] },
    });

  const arena = {
    ...plane,
    client,
    createPod,
    createPods: (count: number, nodes: number) =>
      inLanes(count, (index) => createPod(`p-${index}`, `sim-${index % nodes}`)),
    // The Go framework removes a pod only when its grace period is over, even if it has ended. So that is kept short.
    deletePod: (index: number) =>
      client.delete(resources.pods, { namespace, name: `p-${index}` }, { gracePeriodSeconds: 1 }),
    /** Gives a function that starts it, and starts it again after a kill. */
    async prepare(name: ContenderName, nodes: number) {
      const command = await contenders[name].prepare(arena, nodes);
      return () => (started.push(launch(command, arena)), started.at(-1)!);
    },
    /** Notes when pods become Running, or are gone, from now on. */
    async observe(what: "Running" | "gone") {
      let { resourceVersion } = await client.list(resources.pods, { namespace: "kube-system" });
      const [fieldSelector, wanted] = what === "gone" ? [undefined, "DELETED"] : ["status.phase=Running", "ADDED"];
      const times: number[] = [];
      const changes = new Changes();
      const watching = childController(over.signal);
      const onEvent = (type: string, { metadata }) => {
        resourceVersion = metadata.resourceVersion;
        if (type === wanted && times.push(performance.now())) changes.notify();
      };
      const broken = (async () => {
        for (;;)
          await observer.watch(resources.pods, { fieldSelector, resourceVersion, onEvent, signal: watching.signal });
      })();
      broken.catch(() => {});
      /** Gives up at the limit if there is one, and otherwise throws once the pods have stopped coming. */
      const until = async (count: number, limitSeconds?: number) => {
        const [asked, limit] = [performance.now(), limitSeconds && inSeconds(limitSeconds)];
        const deadline = () => limit ?? Math.max(asked, times.at(-1) ?? 0) + 1000 * patienceSeconds;
        await Promise.race([
          changes.until(() => times.length >= count, deadline),
          broken,
          ...started.map(({ failed }) => failed),
        ]);
        if (!limit && times.length < count)
          throw new Error(`${times.length} of ${count} pods are ${what}, and none came for ${patienceSeconds} s`);
      };
      return { times, until, stop: () => watching.abort() };
    },
    /** Running is what is observed, and this shows that it meant Ready. */
    async countReady() {
      const map = (pod) => condition(pod, "Ready")?.status === "True";
      return (await client.list(resources.pods, { map, pageSize: 2000 })).items.filter(Boolean).length;
    },
    async countReadyNodes() {
      return (await client.list(resources.nodes)).items.filter((node) => condition(node, "Ready")?.status === "True")
        .length;
    },
    async close() {
      over.abort();
      await Promise.all(started.map(({ kill }) => kill()));
      client.close();
      observer.close();
      await plane.stop();
      rmSync(dir, { recursive: true, force: true });
    },
  };
  return arena;
}

export async function inArena<T>(work: (arena: Arena) => Promise<T>) {
  const arena = await openArena();
  return work(arena).finally(() => arena.close());
}
