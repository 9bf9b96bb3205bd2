// One pod at a time on an idle cluster, from the request that creates it bound to the watch that shows it Ready.

import { test } from "vitest";
import { sleep } from "../src/async/time.ts";
import * as resources from "../src/kube/api/resources.ts";
import { available } from "./support/contenders.ts";
import { race } from "./support/race.ts";
import { size } from "./support/size.ts";
import { benchPod } from "./support/workloads.ts";

const [pods, warmUp] = [size("PODS", 300, 5), 10];
const title = "One pod on an idle cluster";

test(title, () =>
  race(title, { pods: 0, nodes: 1 }, available("farlet", "floor", "vk-tuned", "kwok"), async (name, arena) => {
    const { times, until } = await arena.observe("Running");
    (await arena.prepare(name, { nodes: 1, events: true }))();
    // Its own start is not timed.
    await sleep(size("SETTLE", 3000, 1));
    const taken: number[] = [];
    for (let index = 0; index < warmUp + pods; index++) {
      const began = performance.now();
      await arena.client.create(resources.pods, benchPod(index, 1));
      await until(index + 1);
      if (index >= warmUp) taken.push(times[index] - began);
      // What follows a start, such as its event, is over by then.
      await sleep(index === 0 ? 1000 : 20);
    }
    taken.sort((a, b) => a - b);
    return { "ms at the 99th percentile": taken[Math.ceil(0.99 * pods) - 1], "ms at the median": taken[pods >> 1] };
  }),
);
