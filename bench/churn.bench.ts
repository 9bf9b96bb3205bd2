// One node's pods to Ready, and then deleted. A contender that is slow is timed for a while, and not to the end.

import { test } from "vitest";
import { podRequests, workOf } from "./support/api-work.ts";
import { available } from "./support/contenders.ts";
import { inLanes } from "./support/lanes.ts";
import { race } from "./support/race.ts";
import { size } from "./support/size.ts";

const pods = size("PODS", 1000, 20);
const limitSeconds = size("LIMIT", 20, 120);
const title = `${pods} pods on one node`;

test(title, () =>
  race(title, available("farlet", "vk-tuned", "vk-default", "kwok"), async (name, arena) => {
    const start = await arena.prepare(name, 1);
    await arena.createPods(pods, 1);
    const [before, running] = [await workOf(arena), await arena.observe("Running")];
    const contender = start();
    await running.until(pods, limitSeconds);
    const ready = running.times.length;
    const readyRate = (1000 * ready) / (running.times.at(-1)! - contender.began);
    running.stop();
    // It would still be starting pods, so its deletions cannot be told apart.
    if (ready < pods) return { "pods/s to Ready": readyRate };

    const gone = await arena.observe("gone");
    const began = performance.now();
    await Promise.all([inLanes(pods, arena.deletePod), gone.until(pods)]);
    const goneRate = (1000 * gone.times.length) / (gone.times.at(-1)! - began);
    const { reads, writes } = podRequests(before, await workOf(arena));
    return {
      "pods/s to Ready": readyRate,
      "pods/s to Ready and then gone": 1 / (1 / readyRate + 1 / goneRate),
      "writes in a pod's life": (writes - pods) / pods,
      "GETs in a pod's life": reads / pods,
    };
  }),
);
