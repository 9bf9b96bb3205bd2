// One node's pods to Ready, and then deleted. A contender that is slow is timed for a while, and not to the end.

import { test } from "vitest";
import * as resources from "../src/kube/api/resources.ts";
import { podRequests, workOf } from "./support/api-work.ts";
import { available } from "./support/contenders.ts";
import { inLanes } from "./support/lanes.ts";
import { race } from "./support/race.ts";
import { eventModes, size } from "./support/size.ts";
import { benchPod, containersOf } from "./support/workloads.ts";

const pods = size("PODS", 1000, 20);
const limitSeconds = size("LIMIT", 15, 120);

for (const { events, said } of eventModes) {
  const title = `${pods} pods on one node, ${said}`;
  const names = events
    ? available("farlet", "vk-tuned", "kwok")
    : available("farlet", "vk-tuned", "vk-default", "kwok");
  test(title, () =>
    race(title, { pods, nodes: 1 }, names, async (name, arena) => {
      const start = await arena.prepare(name, { nodes: 1, events });
      const wanted = events ? containersOf(pods, 1) : 0;
      const [before, running] = [await workOf(arena), await arena.observe("Running")];
      const contender = start();
      await running.until(pods, limitSeconds);
      running.stop();
      // It would still be starting pods, so its deletions cannot be told apart.
      if (running.times.length < pods) return { "pods/s to Ready": running.times.length / limitSeconds };
      const started = await arena.untilEvents(wanted);
      const toReady = Math.max(running.times.at(-1)!, started.at) - contender.began;
      await arena.expectReady(pods);

      const gone = await arena.observe("gone");
      const began = performance.now();
      // The Go framework removes a pod only when its grace period is over, even if it has ended. So that is kept short.
      const remove = (index: number) =>
        arena.client.delete(resources.pods, benchPod(index, 1).metadata, { gracePeriodSeconds: 1 });
      await Promise.all([inLanes(pods, remove), gone.until(pods)]);
      const stopped = await arena.untilEvents(2 * wanted);
      const toGone = Math.max(gone.times.at(-1)!, stopped.at) - began;
      const { reads, writes } = podRequests(before, await workOf(arena));
      return {
        "pods/s to Ready": (1000 * pods) / toReady,
        "pods/s to Ready and then gone": (1000 * pods) / (toReady + toGone),
        ...(events && { "% of the events written": (50 * stopped.count) / wanted }),
        "writes in a pod's life": (writes - pods) / pods,
        "GETs in a pod's life": reads / pods,
      };
    }),
  );
}
