// One node with no pods: how soon it is Ready at a first start, and what it then holds.
// RELEASED names a built checkout of another release, to run beside this one.

import { test } from "vitest";
import { sleep } from "../src/async/time.ts";
import { available } from "./support/contenders.ts";
import { mebibytes } from "./support/figures.ts";
import { race } from "./support/race.ts";
import { size } from "./support/size.ts";

const title = "One node at rest";

test(title, () =>
  race(title, { pods: 0, nodes: 1 }, available("farlet", "released", "vk-default", "kwok"), async (name, arena) => {
    const { pid, began } = (await arena.prepare(name, { nodes: 1, events: true }))();
    await arena.untilNodeIsReady();
    const readySeconds = (performance.now() - began) / 1000;
    await sleep(1000 * size("REST", 15, 1));
    return { MiB: mebibytes(pid, "Rss"), "s to Ready": readySeconds };
  }),
);
