// Ten times the pods, and ten times the nodes: by how much farlet's time and memory grow.

import { test } from "vitest";
import { cpuSeconds, mebibytes, median } from "./support/figures.ts";
import { race } from "./support/race.ts";
import { size } from "./support/size.ts";

const [fewPods, fewNodes] = [size("PODS", 1000, 10), size("NODES", 100, 1)];

function measure(pods: number, nodes: number) {
  return race(`Growth: ${pods} pods on ${nodes} nodes`, { pods, nodes }, ["farlet"], async (name, arena) => {
    const start = await arena.prepare(name, { nodes, events: false });
    const { times, until } = await arena.observe("Running");
    const { pid, began } = start();
    await until(pods);
    return { "s to Ready": (times.at(-1)! - began) / 1000, "s of CPU": cpuSeconds(pid), MiB: mebibytes(pid, "Rss") };
  });
}

test("ten times the pods or nodes", async () => {
  const base = await measure(fewPods, fewNodes);
  const grown = { pods: await measure(10 * fewPods, fewNodes), nodes: await measure(fewPods, 10 * fewNodes) };
  for (const [what, figures] of Object.entries(grown)) {
    const ratios = Object.entries(figures).map(
      ([figure, { farlet }]) => `${(median(farlet) / median(base[figure].farlet)).toFixed(1)} times the ${figure}`,
    );
    console.log(`Ten times the ${what}: ${ratios.join(", ")}`);
  }
});
