// Many pods are bound before the contender starts. It is timed from its command until all are Ready and it has written their events.

import { test } from "vitest";
import { podRequests, workOf } from "./support/api-work.ts";
import { available } from "./support/contenders.ts";
import { cpuSeconds, mebibytes } from "./support/figures.ts";
import { race } from "./support/race.ts";
import { eventModes, size } from "./support/size.ts";
import { containersOf } from "./support/workloads.ts";

const [pods, nodes] = [size("PODS", 5000, 20), size("NODES", 100, 2)];
const names = available("farlet", "floor", "floor-watching", "vk-tuned", "kwok");

for (const { events, said } of eventModes) {
  const title = `${pods} bound pods on ${nodes} nodes, ${said}`;
  test(title, () =>
    race(title, { pods, nodes }, names, async (name, arena) => {
      const start = await arena.prepare(name, { nodes, events });
      const wanted = events ? containersOf(pods, nodes) : 0;
      const [before, { times, until }] = [await workOf(arena), await arena.observe("Running")];
      const { pid, began } = start();
      await until(pods);
      const written = await arena.untilEvents(wanted);
      const [ownCpu, memory, after] = [cpuSeconds(pid), mebibytes(pid, "Rss"), await workOf(arena)];
      await arena.expectReady(pods);
      const { reads, writes } = podRequests(before, after);
      return {
        "pods/s": (1000 * pods) / (Math.max(times.at(-1)!, written.at) - began),
        "s until all are Ready": (times.at(-1)! - began) / 1000,
        ...(events && { "% of the events written": (100 * written.count) / wanted }),
        "writes for each pod": writes / pods,
        "GETs for each pod": reads / pods,
        "ms of API server CPU for each pod": (1000 * (after.cpuSeconds - before.cpuSeconds)) / pods,
        "ms of own CPU for each pod": (1000 * ownCpu) / pods,
        MiB: memory,
      };
    }),
  );
}
