// A real kubelet must still give the answers of the conformance suite, and give them through a `cluster` node too.
// RECORD=CASE[,CASE...] first records those cases, and then checks them alone. CASES chooses without recording.

import { afterAll, beforeAll, expect, test } from "vitest";
import { cluster } from "../support/cluster.ts";
import { chooseCases, networkCases, runConformance } from "../support/conformance.ts";
import { conformanceImages, startRegistry } from "../support/images.ts";
import { needs } from "../support/interop.ts";
import { startKubeletCluster } from "../support/kubelet-cluster.ts";
import { missingForKubelet } from "../support/kubelet.ts";
import { peer } from "../support/peering.ts";
import { nodeIs } from "../support/remote-node.ts";

const missing = missingForKubelet();
const toRecord = process.env.RECORD?.split(",");
const cases = toRecord ?? chooseCases(process.env.CASES ?? "all", { podNetwork: true });
// No network joins the two clusters here, and a Service has another address in each.
const offloadedCases = cases.filter((name) => !networkCases.includes(name));
const cleanups: (() => unknown)[] = [];
let direct: Record<string, string>;
let offloaded: Record<string, string>;

beforeAll(async () => {
  if (missing) return;
  const registry = await startRegistry();
  cleanups.unshift(registry.stop);
  const remote = await startKubeletCluster(registry, ["kubelet"]);
  cleanups.unshift(remote.stop);
  const west = await peer(remote, { remoteNamespaces: "same", network: "direct", nodeStats: true });
  cleanups.unshift(west.stop);
  await nodeIs(west, "KubeletReady");

  const images = await conformanceImages(registry);
  const itself = { cluster: remote, node: remote.kubelets[0].node, images, cases };
  const through = { cluster, node: west.node, images, cases: offloadedCases };
  if (toRecord) await runConformance({ ...itself, record: true });
  // Both at once, because a case spends most of its time waiting.
  [direct, offloaded] = await Promise.all([runConformance(itself), runConformance(through)]);
}, 1_800_000);

afterAll(async () => {
  for (const cleanup of cleanups) await cleanup();
});

test.for(cases)("a real kubelet gives the recorded answer to %s", (name, context) => {
  needs(context, missing);
  expect(direct[name]).toBe("ok");
});

test.for(offloadedCases)(
  "a cluster node with that kubelet behind it gives the recorded answer to %s",
  (name, context) => {
    needs(context, missing);
    expect(offloaded[name]).toBe("ok");
  },
);
