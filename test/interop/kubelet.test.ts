// Keeps the conformance suite's answers true: a real kubelet must still give every one.
// RECORD=CASE[,CASE...] first records those cases, and then checks them alone.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startControlPlane } from "../../src/testing.ts";
import { conformanceCases, runConformance } from "../support/conformance.ts";
import { conformanceImages, startRegistry } from "../support/images.ts";
import { needs } from "../support/interop.ts";
import { missingForKubelet, startKubelet } from "../support/kubelet.ts";

const missing = missingForKubelet();
const toRecord = process.env.RECORD?.split(",");
const cases = toRecord ?? conformanceCases;
const cleanups: (() => unknown)[] = [];
let results: Record<string, string>;

beforeAll(async () => {
  if (missing) return;
  const dir = mkdtempSync(join(tmpdir(), "farlet-interop-"));
  cleanups.unshift(() => rmSync(dir, { recursive: true, force: true }));
  const plane = await startControlPlane({ dir });
  cleanups.unshift(() => plane.stop());
  const registry = await startRegistry();
  cleanups.unshift(registry.stop);
  const kubelet = await startKubelet(plane, registry);
  cleanups.unshift(kubelet.stop);

  const cluster = { ...plane, kubectlPath: plane.kubectl };
  const target = { cluster, node: kubelet.node, images: await conformanceImages(registry), cases };
  if (toRecord) await runConformance({ ...target, record: true });
  results = await runConformance(target);
  // Under load a kubelet has races of its own, such as output that containerd cuts short. A wrong answer fails twice.
  const differing = cases.filter((name) => results[name] !== "ok");
  if (differing.length === 0 || differing.length > 3) return;
  console.warn(`Asking again, one at a time:\n${differing.map((name) => `${name}: ${results[name]}`).join("\n")}`);
  Object.assign(results, await runConformance({ ...target, cases: differing, jobs: 1 }));
}, 1_800_000);

afterAll(async () => {
  for (const cleanup of cleanups) await cleanup();
});

test.for(cases)("a real kubelet gives the recorded answer to %s", (name, context) => {
  needs(context, missing);
  expect(results[name]).toBe("ok");
});
