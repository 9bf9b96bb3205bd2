// One pod at a time on an idle cluster, from the request that creates it bound to the watch that shows it Ready.

import { test } from "vitest";
import { sleep } from "../src/async/time.ts";
import { available } from "./support/contenders.ts";
import { race } from "./support/race.ts";
import { size } from "./support/size.ts";

const [pods, warmUp] = [size("PODS", 300, 5), 10];
const title = "One pod on an idle cluster";

test(title, () =>
  race(title, available("farlet", "floor", "vk-tuned", "kwok"), async (name, arena) => {
    const { times, until } = await arena.observe("Running");
    (await arena.prepare(name, 1))();
    // Its own start is not timed.
    await sleep(size("SETTLE", 3000, 1));
    const taken: number[] = [];
    for (let index = 0; index < warmUp + pods; index++) {
      const began = performance.now();
      await arena.createPod(`p-${index}`, "sim-0");
      await until(index + 1);
      if (index >= warmUp) taken.push(times[index] - began);
      // What follows a start, such as its event, is over by then.
      await sleep(index === 0 ? 1000 : 20);
    }
    taken.sort((a, b) => a - b);
    return { "ms at the 99th percentile": taken[Math.ceil(0.99 * pods) - 1], "ms at the median": taken[pods >> 1] };
  }),
);
