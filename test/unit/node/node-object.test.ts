import { expect, test } from "vitest";
import { resolveConfig } from "../../../src/config/resolve.ts";
import { isLabelValue } from "../../../src/kube/api/names.ts";
import { nodeObject } from "../../../src/kubelet/node/node-object.ts";
import { nodeStatus } from "../../../src/kubelet/node/node-status.ts";
import { untilReportDue } from "../../../src/kubelet/node/node-writer.ts";
import { simulated } from "../../../src/providers/simulated/provider.ts";

const now = "2026-01-01T00:00:00Z";
const inputs = (name: string) => ({
  description: { name, capacity: { memory: "1024Mi" } },
  notReady: undefined,
  providerType: "t",
  hostIP: "10.0.0.1",
  port: 1,
  now,
});

test("by default an unchanged status is due five minutes after the last", async () => {
  const { kubelet } = await resolveConfig(
    { providers: [{ type: "simulated" }] },
    { baseDir: "/", providers: [simulated] },
  );
  const node = { status: nodeStatus(undefined, inputs("n")) };
  const due = (afterMs: number) => untilReportDue(node, kubelet.nodeStatusReportFrequencyMs, Date.parse(now) + afterMs);
  expect([due(0), due(299_000), due(300_000), due(-60_000)]).toEqual([300_000, 1000, 0, 0]);
});

test("a quantity keeps the API server's spelling", () => {
  const stored = { status: { capacity: { memory: "1Gi" }, allocatable: { memory: "1Gi" } } };
  expect(nodeStatus(stored, inputs("n"))).toMatchObject(stored.status);
});

test("a long name gives a valid host name label of its own", () => {
  const label = (name: string) =>
    nodeObject(undefined, inputs(name), { node: "n", labels: {}, taints: undefined }).metadata!.labels![
      "kubernetes.io/hostname"
    ]!;
  const [a, b] = [label(`${"n".repeat(80)}a`), label(`${"n".repeat(80)}b`)];
  expect([isLabelValue(a), a === b]).toEqual([true, false]);
});

test("a damaged annotation claims nothing, and configured taints replace the usual one", () => {
  const theirs = { key: "theirs", effect: "NoSchedule" };
  const stored = {
    metadata: { labels: { theirs: "1" }, annotations: { "farlet.io/managed": "{" } },
    spec: { taints: [theirs] },
  };
  expect(nodeObject(stored, inputs("n"), { node: "n", labels: {}, taints: [] })).toMatchObject({
    metadata: { labels: { theirs: "1" } },
    spec: { taints: [theirs] },
  });
});
