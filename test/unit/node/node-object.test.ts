import { expect, test } from "vitest";
import { resolveConfig } from "../../../src/config/resolve.ts";
import { isLabelValue } from "../../../src/kube/api/names.ts";
import { nodeObject } from "../../../src/kubelet/node/node-object.ts";
import { nodeStatus } from "../../../src/kubelet/node/node-status.ts";
import { untilReportDue, writeNode } from "../../../src/kubelet/node/node-writer.ts";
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

test.for([
  [undefined, 34],
  [33, 33],
  [34, 34],
  [36, 34],
  [37, 35],
  [40, 38],
])("with an API server of 1.%s, the kubelet's version is 1.%s", ([serverMinor, minor]) => {
  const { nodeInfo } = nodeStatus(undefined, { ...inputs("n"), serverMinor });
  expect(nodeInfo?.kubeletVersion).toContain(`v1.${minor}.0-farlet-`);
});

test("a node declares only the features that its backend has, to an API server that knows the field", () => {
  const stored = { status: { declaredFeatures: ["Stale"] } } as never;
  const declared = (supports, serverMinor) =>
    nodeStatus(stored, { ...inputs("n"), supports, serverMinor }).declaredFeatures;
  expect(declared("everything", 35)).toEqual(["RestartAllContainersOnContainerExits"]);
  expect(declared(["otherRestartRules"], 36)).toEqual(["RestartAllContainersOnContainerExits"]);
  expect(declared(["restartRules"], 36)).toBeUndefined();
  expect(declared("everything", 34)).toBeUndefined();
});

test("an API server that drops the declared features is not written to again", async () => {
  const given = { ...inputs("n"), now: new Date().toISOString(), supports: "everything", serverMinor: 35 } as const;
  const config = { node: "n", labels: {} } as never;
  const { declaredFeatures: _, ...status } = nodeStatus(undefined, given);
  const stored = { ...nodeObject(undefined, given, config), status };
  const write = { client: {} as never, inputs: given, config, reportEveryMs: 300_000, signal: AbortSignal.abort() };
  expect(await writeNode(stored, write)).toBe(stored);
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
