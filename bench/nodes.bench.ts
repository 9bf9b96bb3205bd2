// The node controller with 5,000 nodes, whose Leases are renewed and of which some fail: a pass's time, and its reads.

import { expect, test } from "vitest";
import { sleep } from "../src/async/time.ts";
import { start } from "../src/index.ts";
import * as resources from "../src/kube/api/resources.ts";
import { silentLogger } from "../src/telemetry/log.ts";
import { ownCluster, temporaryDir } from "../test/support/cluster.ts";
import { eventually } from "../test/support/eventually.ts";
import { handNodes } from "../test/support/hand-nodes.ts";
import { inLanes } from "./support/lanes.ts";

const count = Number(process.env.NODES ?? 5000);

test("node controller", async ({ onTestFinished }) => {
  const plane = await ownCluster({
    components: [],
    flags: { apiServer: ["--disable-admission-plugins=TaintNodesByCondition"] },
  });
  onTestFinished(() => plane.stop());
  const hand = await handNodes(plane);
  onTestFinished(() => hand.client.close());
  await inLanes(count, async (index) => {
    const name = await hand.addNode({ "topology.kubernetes.io/zone": `z${index % 10}` }, "True", {
      metadata: { name: `n${index}` },
    });
    await hand.client.create(resources.leases, { metadata: { namespace: "kube-node-lease", name } });
  });

  const passes: number[] = [];
  const log = {
    ...silentLogger,
    child: () => log,
    debug: (fields, message) => message === "monitor pass" && passes.push(fields.ms),
  };
  const nodeLifecycle = { mode: "replace", monitorPeriod: "1s", gracePeriod: "10m" };
  const farlet = start(
    { stateDir: temporaryDir(), kubeconfig: plane.kubeconfig, controllers: { nodeLifecycle } },
    { log },
  );
  onTestFinished(() => farlet.stop());
  await farlet.ready;
  /** Of single objects and of lists, by the API server's own count. */
  async function reads() {
    const lines = (await plane.kubectl(["get", "--raw", "/metrics"])).split("\n");
    const counted = lines.filter((line) =>
      /^apiserver_request_total\{.*resource="(nodes|pods|leases)".*verb="(GET|LIST)"/.test(line),
    );
    return counted.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
  }

  for (const failing of [0, count / 10]) {
    await inLanes(failing, (index) => hand.report(`n${index}`, "False"));
    await sleep(5000);
    const before = await reads();
    passes.length = 0;
    await Promise.all([
      inLanes(count, (index) => hand.renew(`n${index}`)),
      eventually(() => passes.length, 90_000, 100).toBeGreaterThanOrEqual(20),
    ]);
    const sorted = passes.toSorted((a, b) => a - b);
    const [median, worst, read] = [sorted[sorted.length >> 1], sorted.at(-1)!, (await reads()) - before];
    console.log(
      `${count} nodes, ${failing} not Ready: ${sorted.length} passes, median ${median.toFixed(1)} ms, worst ${worst.toFixed(1)} ms, ${read} reads`,
    );
    expect(median).toBeLessThan(50);
  }
});
