import { expect, test } from "vitest";
import { remedyFor } from "../../../src/cli/doctor/kubelet-dial.ts";
import { reportOf, whyWaiting } from "../../../src/cli/status/report.ts";
import { tablesOf } from "../../../src/cli/status/tables.ts";

const now = Date.parse("2026-01-01T00:01:00Z");
const taints = [{ key: "virtual-kubelet.io/provider", value: "slurm", effect: "NoSchedule" }];
const node = (name, status = "True") => ({
  metadata: {
    name,
    labels: { "farlet.io/provider": "slurm", "farlet.io/entry": "hpc", "kubernetes.io/hostname": name },
  },
  spec: { taints },
  status: { conditions: [{ type: "Ready", status, reason: "SlurmDown", message: "no answer" }] },
});
const lease = (name, second = "50") => ({
  metadata: { name },
  spec: { holderIdentity: "a", leaseDurationSeconds: 40, renewTime: `2026-01-01T00:00:${second}.000000Z` },
});
const pod = (name, spec, status = {}, metadata = {}) =>
  ({ metadata: { namespace: "n", name, ...metadata }, spec, status }) as never;
const waits = (reason) => [{ name: "c", state: { waiting: { reason, message: "why" } } }];
const ready = (status, more = {}) => ({ conditions: [{ type: "Ready", status, ...more }] });

test.each([
  [{ phase: "Running", ...ready("True") }, {}, undefined],
  [{ phase: "Failed" }, {}, undefined],
  [{ phase: "Pending" }, {}, "Pending"],
  [
    { phase: "Pending", reason: "UnsupportedFeature", containerStatuses: waits("ContainerCreating") },
    {},
    "UnsupportedFeature",
  ],
  [{ initContainerStatuses: waits("ErrImagePull"), containerStatuses: waits("PodInitializing") }, {}, "ErrImagePull"],
  [{ phase: "Running", containerStatuses: waits("CrashLoopBackOff") }, {}, "CrashLoopBackOff"],
  [{ phase: "Running", ...ready("False", { reason: "ReadinessGatesNotReady" }) }, {}, "ReadinessGatesNotReady"],
  [{ phase: "Succeeded" }, { deletionTimestamp: "then", finalizers: ["f"] }, "Terminating"],
])("a pod with %j and %j waits for %s", (status, metadata, reason) => {
  expect(whyWaiting(pod("p", {}, status, metadata))?.reason).toBe(reason);
});

test("a node whose Lease has run out is unserved, whatever it last said", () => {
  const nodes = [node("hpc-10"), node("hpc-2", "False"), node("hpc-1")];
  const leases = [
    lease("hpc-1"),
    lease("hpc-2"),
    lease("hpc-10", "10"),
    {
      ...lease(""),
      metadata: { name: "farlet-controller-collaset", labels: { "farlet.io/role": "controller-collaset" } },
    },
    lease("farlet-replica-1"),
  ];
  const report = reportOf({ nodes, leases, pods: [] }, now);
  expect(report.nodes.map(({ name, status, owner }) => [name, status, owner])).toEqual([
    ["hpc-1", "Ready", "a"],
    ["hpc-2", "NotReady", "a"],
    ["hpc-10", "Unserved", null],
  ]);
  expect(report.leaders).toEqual([{ role: "controller-collaset", leader: "a" }]);
  expect(tablesOf(report)).toMatch(/^hpc-2 +slurm +NotReady .* SlurmDown: no answer$/m);
});

test("of pods with no node, only those that ask for one of ours are shown", () => {
  const pods = [
    pod("selects", { nodeSelector: { "kubernetes.io/hostname": "hpc-1" } }),
    pod("tolerates", { tolerations: [{ key: taints[0].key, value: "slurm" }] }),
    pod("other-provider", { tolerations: [{ key: taints[0].key, value: "local" }] }),
    pod("plain", { tolerations: [{ key: "node.kubernetes.io/not-ready" }] }),
    pod("elsewhere", { nodeName: "real" }),
  ];
  expect(reportOf({ nodes: [node("hpc-1")], leases: [], pods }, now).waiting.map(({ name }) => name)).toEqual([
    "selects",
    "tolerates",
  ]);
});

test("a node without taints is open to every pod that cannot be scheduled, unless it is meant for another", () => {
  const unschedulable = { conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable" }] };
  const terms = [{ matchFields: [{ key: "metadata.name", operator: "In", values: ["real"] }] }];
  const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: terms } } };
  const pods = [pod("plain", {}, unschedulable), pod("daemon", { affinity }, unschedulable)];
  const { waiting } = reportOf({ nodes: [{ ...node("hpc-1"), spec: {} }], leases: [], pods }, now);
  expect(waiting).toMatchObject([{ name: "plain", reason: "Unschedulable" }]);
});

test("a pod's message cannot forge a line or drive the terminal", () => {
  const pods = [pod("p", { nodeName: "hpc-1" }, { reason: "R", message: "a\nhpc-9 Ready\u001b[2J" })];
  expect(tablesOf(reportOf({ nodes: [node("hpc-1")], leases: [], pods }, now))).toContain(
    "a\\nhpc-9 Ready\\u001b[2J\n",
  );
});

test.each([
  ["dial tcp 10.0.0.1:10250: i/o timeout", "let the API server reach"],
  ["tls: failed to verify certificate: x509: certificate signed by unknown authority", "serverTLSBootstrap"],
  ["the API server at https://a refused the credentials (401 Unauthorized)", "clientCAFile"],
  ["Forbidden (user=kube-apiserver, verb=get, resource=nodes)", "system:kubelet-api-admin"],
])("doctor's remedy for %s", (failure, remedy) => expect(remedyFor(failure)).toContain(remedy));

test("a Ready node whose backend takes no jobs says so", () => {
  const closed = node("hpc-1");
  closed.status.conditions.push({ type: "TakesJobs", status: "False", reason: "PartitionClosed", message: "down" });
  const report = reportOf({ nodes: [closed, node("hpc-2")], leases: [lease("hpc-1"), lease("hpc-2")], pods: [] }, now);
  expect(report.nodes.map(({ problem }) => problem)).toEqual([{ reason: "PartitionClosed", message: "down" }, null]);
});

test("a pod that waits for an entry with no node is listed", () => {
  const pods = ["west", "other"].map((name) => ({
    metadata: { name },
    spec: { nodeSelector: { "farlet.io/entry": name } },
  }));
  expect(reportOf({ nodes: [], leases: [], pods, entries: ["west"] }, 0).waiting).toMatchObject([{ name: "west" }]);
});

test.for(["NetworkUnavailable", "farlet.io/JobNetworkUnavailable"])("a node shows %s with its cause", (type) => {
  const nodes = [node("hpc-1"), node("hpc-2")];
  for (const [index, status] of ["True", "False"].entries())
    nodes[index].status.conditions.push({ type, status, reason: "PodNetworkNotReady", message: "no tun" });
  const report = reportOf({ nodes, leases: [lease("hpc-1"), lease("hpc-2")], pods: [] }, now);
  expect(report.nodes.map(({ network }) => network)).toEqual([{ reason: type, message: "no tun" }, null]);
  expect(tablesOf(report)).toMatch(new RegExp(`^hpc-1 .* ${type}: no tun\nhpc-2 .* ok$`, "m"));
});
