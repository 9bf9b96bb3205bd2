// Many pods are bound before the contender starts. Its rate is counted from its first Ready pod to its last.

import { expect, test } from "vitest";
import { podRequests, workOf } from "./support/api-work.ts";
import { available } from "./support/contenders.ts";
import { cpuSeconds, mebibytes } from "./support/figures.ts";
import { race } from "./support/race.ts";
import { size } from "./support/size.ts";

const [pods, nodes] = [size("PODS", 5000, 20), size("NODES", 100, 2)];
const title = `${pods} bound pods on ${nodes} nodes`;

test(title, () =>
  race(title, available("farlet", "floor", "vk-tuned", "vk-default", "kwok"), async (name, arena) => {
    const start = await arena.prepare(name, nodes);
    await arena.createPods(pods, nodes);
    const [before, { times, until }] = [await workOf(arena), await arena.observe("Running")];
    const { pid, began } = start();
    await until(pods);
    const [ownCpu, memory, after] = [cpuSeconds(pid), mebibytes(pid, "Rss"), await workOf(arena)];
    expect(await arena.countReady()).toBe(pods);
    const { reads, writes } = podRequests(before, after);
    return {
      "pods/s to Ready": (1000 * (pods - 1)) / (times.at(-1)! - times[0]),
      "s from the command": (times.at(-1)! - began) / 1000,
      "writes for each pod": writes / pods,
      "GETs for each pod": reads / pods,
      "events for each pod by then":
        ((after.writes.get("POST events") ?? 0) - (before.writes.get("POST events") ?? 0)) / pods,
      "ms of API server CPU for each pod": (1000 * (after.cpuSeconds - before.cpuSeconds)) / pods,
      "ms of own CPU for each pod": (1000 * ownCpu) / pods,
      MiB: memory,
    };
  }),
);
