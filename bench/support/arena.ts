// A fresh etcd and API server for one contender's round, with the means to load and to observe it.

import { cpSync, rmSync } from "node:fs";
import { json } from "node:stream/consumers";
import { expect, vi } from "vitest";
import { sleep } from "../../src/async/time.ts";
import * as resources from "../../src/kube/api/resources.ts";
import { ownCluster, temporaryDir } from "../../test/support/cluster.ts";
import { clientOf, condition } from "../../test/support/pods.ts";
import { contenders, launch, type ContenderName, type Task } from "./contenders.ts";
import { cpuSeconds } from "./figures.ts";
import { inLanes } from "./lanes.ts";
import { observe } from "./observer.ts";
import { expectKubeletsStatus } from "./same-status.ts";
import { benchPod, namespace } from "./workloads.ts";

export type Arena = Awaited<ReturnType<typeof openArena>>;

/** The pods that are bound before a contender starts. */
export interface Load {
  pods: number;
  nodes: number;
}

// With that feature the API server refuses KWOK's watches, because etcd 3.4 cannot serve it.
const startPlane = (dir: string) =>
  ownCluster({ dir, components: [], flags: { apiServer: ["--feature-gates=WatchList=false"] } });

/** Gives the folder of a stopped control plane that holds the pods. Each round begins with a copy. */
export async function storeLoad({ pods, nodes }: Load) {
  const plane = await startPlane(temporaryDir());
  const client = await clientOf(plane);
  try {
    await client.create(resources.serviceAccounts, { metadata: { namespace, name: "default" } });
    await inLanes(pods, (index) => client.create(resources.pods, benchPod(index, nodes)));
    return plane.dir;
  } finally {
    client.close();
    await plane.stop();
  }
}

/** An API server that has just started is still filling its caches and building its schemas. */
async function untilIdle(pid: number) {
  for (let before = -1; cpuSeconds(pid) - before > 0.05; await sleep(500)) before = cpuSeconds(pid);
}

async function openArena(stored: string) {
  const dir = temporaryDir();
  cpSync(stored, dir, { recursive: true });
  const plane = await startPlane(dir);
  const client = await clientOf(plane);
  await untilIdle(plane.pidOf("apiServer")!);
  const started: ReturnType<typeof launch>[] = [];
  const observers: Awaited<ReturnType<typeof observe>>[] = [];
  const failures = () => started.map(({ failed }) => failed);

  async function countEvents() {
    const { items, metadata } = await json(await client.readPath("/api/v1/events?limit=1", {}));
    return items.length + (metadata.remainingItemCount ?? 0);
  }

  const arena = {
    ...plane,
    client,
    /** Gives a function that starts it, and starts it again after a kill. */
    async prepare(name: ContenderName, task: Task) {
      const command = await contenders[name].prepare(arena, task);
      return () => (started.push(launch(command, arena)), started.at(-1)!);
    },
    observe: async (what: "Running" | "gone") => (
      observers.push(await observe(client, what, failures)),
      observers.at(-1)!
    ),
    /** Waits for that many events, or until none has come for two seconds. Gives how many there are, and since when. */
    async untilEvents(wanted: number) {
      let last = { count: wanted && (await countEvents()), at: 0 };
      for (const began = performance.now(); last.count < wanted && performance.now() < (last.at || began) + 2000;) {
        await sleep(50);
        const count = await countEvents();
        if (count > last.count) last = { count, at: performance.now() };
      }
      return last;
    },
    /** Running is what is observed. This shows that it meant Ready, and that the contender wrote a whole status. */
    async expectReady(count: number) {
      const { items } = await client.list(resources.pods, { notOlderThan: "0" });
      expect(items.filter((pod) => condition(pod, "Ready")?.status === "True").length).toBe(count);
      expectKubeletsStatus(items[0]);
    },
    async untilNodeIsReady() {
      const isReady = async () =>
        (await client.list(resources.nodes)).items.some((node) => condition(node, "Ready")?.status === "True");
      await Promise.race([vi.waitUntil(isReady, { interval: 10, timeout: 120_000 }), ...failures()]);
    },
    async close() {
      for (const { stop } of observers) stop();
      await Promise.all(started.map(({ kill }) => kill()));
      client.close();
      await plane.stop();
      rmSync(dir, { recursive: true, force: true });
    },
  };
  return arena;
}

export async function inArena<T>(stored: string, work: (arena: Arena) => Promise<T>) {
  const arena = await openArena(stored);
  return work(arena).finally(() => arena.close());
}
