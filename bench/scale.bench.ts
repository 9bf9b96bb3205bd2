// Many nodes and pods in one process: what it holds and costs at rest, and how soon it is back after `kill -9`.

import { expect, test } from "vitest";
import { childController } from "../src/async/abort.ts";
import { sleep } from "../src/async/time.ts";
import * as resources from "../src/kube/api/resources.ts";
import { Informer } from "../src/kube/runtime/informer.ts";
import { silentLogger as log } from "../src/telemetry/log.ts";
import { podRequests, workOf } from "./support/api-work.ts";
import type { Arena } from "./support/arena.ts";
import { available } from "./support/contenders.ts";
import { cpuSeconds, mebibytes } from "./support/figures.ts";
import { inLanes } from "./support/lanes.ts";
import { race } from "./support/race.ts";
import { size } from "./support/size.ts";
import { benchPod } from "./support/workloads.ts";

const [pods, nodes, restSeconds] = [size("PODS", 30_000, 20), size("NODES", 1000, 2), size("REST", 20, 1)];
const title = `${pods} pods on ${nodes} nodes`;

/** Gives a function that ends the watch, and gives the longest wait for a renewal. */
function watchLeases({ client }: Arena) {
  const watching = childController();
  const renewedAt = new Map<string, number>();
  let longestMs = 0;
  const onChange = ({ metadata: { name } }) => {
    longestMs = Math.max(longestMs, performance.now() - (renewedAt.get(name) ?? Infinity));
    renewedAt.set(name, performance.now());
  };
  void new Informer(client, resources.leases, { namespace: "kube-node-lease", log, onChange }).run(watching.signal);
  return () => {
    watching.abort();
    return Math.max(longestMs, performance.now() - Math.min(...renewedAt.values())) / 1000;
  };
}

test(title, () =>
  race(title, { pods, nodes }, available("farlet", "vk-tuned", "kwok"), async (name, arena) => {
    const start = await arena.prepare(name, { nodes, events: false });
    const { times, until } = await arena.observe("Running");
    const longestRenewal = watchLeases(arena);
    const first = start();
    await until(pods);
    // Lets the garbage of the burst be collected.
    await sleep(1000 * restSeconds);
    const cpuBefore = cpuSeconds(first.pid);
    await sleep(1000 * restSeconds);
    const figures = {
      "MiB at rest": mebibytes(first.pid, "Rss"),
      "s to Ready": (times.at(-1)! - first.began) / 1000,
      "% of a core at rest": (100 * (cpuSeconds(first.pid) - cpuBefore)) / restSeconds,
      "s between a Lease's renewals at most": longestRenewal(),
    };
    if (name !== "farlet") return figures;

    // It is serving again once every node has started a new pod.
    await first.kill();
    await inLanes(nodes, (index) => arena.client.create(resources.pods, benchPod(pods + index, nodes)));
    const before = await workOf(arena);
    const second = start();
    await until(pods + nodes);
    await sleep((1000 * restSeconds) / 3);
    const rewritten = podRequests(before, await workOf(arena)).writes - nodes;
    expect(rewritten).toBe(0);
    return {
      ...figures,
      "s to serve again after kill -9": (times.at(-1)! - second.began) / 1000,
      "MiB after that": mebibytes(second.pid, "Rss"),
    };
  }),
);
