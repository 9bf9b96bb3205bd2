import { grouped } from "../../data/grouped.ts";
import { fitsNode } from "../../kube/api/node-selector.ts";
import { entryLabel, nodeCondition, podCIDRsOf, providerLabel, takesJobsCondition } from "../../kube/api/nodes.ts";
import { allContainerStatuses, isTerminal, podCondition } from "../../kube/api/pods.ts";
import type { Lease, Node, Pod } from "../../kube/api/types.ts";
import { isLive } from "../../kube/runtime/lease.ts";
import { roleLabel } from "../../kubelet/replicas/replica.ts";
import { jobNetworkCondition, networkCondition } from "../../pods/client/network/conditions.ts";
import type { Cause } from "../../sdk/provider.ts";

/** What `-o json` prints. Keys are only ever added. */
export interface Report {
  nodes: NodeRow[];
  /** What one replica at a time does: each controller, and the like. */
  leaders: { role: string; leader: string | null }[];
  waiting: (Cause & { namespace: string; name: string; node: string | null })[];
}

interface NodeRow {
  name: string;
  provider: string;
  entry: string;
  /** `Unserved` means that no farlet holds its Lease, whatever its conditions still say. */
  status: "Ready" | "NotReady" | "Unserved";
  cordoned: boolean;
  /** Why its backend cannot take pods. */
  problem: Cause | null;
  /** Why pods get no network. The reason is the type of the node's condition. */
  network: Cause | null;
  owner: string | null;
  podCIDRs: readonly string[];
  pods: { ready: number; waiting: number; finished: number };
}

export interface ClusterView {
  nodes: readonly Node[];
  leases: readonly Lease[];
  pods: readonly Pod[];
  /** The roles that the configuration has, if one was named. No others are shown then. */
  roles?: readonly string[];
  /** Its entries. A pod may wait for one that has no node. */
  entries?: readonly string[];
}

/** Why the pod is not Ready, or undefined if it is, or has finished. */
export function whyWaiting(pod: Pod): Cause | undefined {
  const { metadata, status = {} } = pod;
  const cause = ({ reason, message = "" }: Partial<Cause>): Cause => ({ reason: reason ?? "Pending", message });
  if (metadata.deletionTimestamp) {
    const held = isTerminal(status.phase) && metadata.finalizers?.join(", ");
    return { reason: "Terminating", message: held ? `held by the finalizers ${held}` : (status.message ?? "") };
  }
  const [ready, scheduled] = [podCondition(pod, "Ready"), podCondition(pod, "PodScheduled")];
  if (isTerminal(status.phase) || ready?.status === "True") return undefined;
  if (scheduled?.status === "False") return cause(scheduled);
  if (status.reason) return cause(status);
  const waiting = allContainerStatuses(pod).find(
    ({ state }) => state?.waiting && state.waiting.reason !== "PodInitializing",
  );
  const initialized = podCondition(pod, "Initialized");
  return cause(waiting?.state?.waiting ?? (initialized?.status === "False" ? initialized : ready) ?? {});
}

/** Whether a pod with no node may have one of these: it is open to all, or the pod names its labels or its taint. */
function asksFor({ spec }: Pod, nodes: readonly Node[]): boolean {
  const selector = Object.entries(spec.nodeSelector ?? {});
  return nodes.some((node) => {
    if (!fitsNode(spec, node)) return false;
    const own = (node.spec?.taints ?? []).filter(
      ({ key, effect }) => !key.startsWith("node.kubernetes.io/") && effect !== "PreferNoSchedule",
    );
    const tolerates = own.some((taint) =>
      spec.tolerations?.some(({ key, value }) => key === taint.key && (!value || value === taint.value)),
    );
    return (
      own.length === 0 ||
      tolerates ||
      selector.some(([key]) => key !== "kubernetes.io/os" && key !== "kubernetes.io/arch")
    );
  });
}

export function reportOf({ nodes, leases, pods, roles, entries = [] }: ClusterView, nowMs: number): Report {
  const holders = new Map(
    leases.map((lease) => [lease.metadata?.name ?? "", (isLive(lease, nowMs) && lease.spec?.holderIdentity) || null]),
  );
  const podsByNode = grouped(pods, ({ spec }) => [spec.nodeName]);
  const byName = <T extends { name: string; namespace?: string }>(rows: T[]): T[] =>
    rows.sort((a, b) => `${a.namespace}/${a.name}`.localeCompare(`${b.namespace}/${b.name}`, "en", { numeric: true }));

  const rows = nodes.map((node): NodeRow => {
    const { name = "", labels = {} } = node.metadata ?? {};
    const [owner, ready, own] = [holders.get(name) ?? null, nodeCondition(node, "Ready"), podsByNode.get(name) ?? []];
    const takesJobs = nodeCondition(node, takesJobsCondition);
    const pressure = node.status?.conditions?.find(
      ({ type, status }) => type.endsWith("Pressure") && status === "True",
    );
    const trouble = ready?.status === "True" ? (takesJobs?.status === "False" ? takesJobs : pressure) : { ...ready };
    const network = [networkCondition, jobNetworkCondition]
      .map((type) => nodeCondition(node, type))
      .find((condition) => condition?.status === "True");
    const waiting = own.filter(whyWaiting).length;
    const finished = own.filter((pod) => isTerminal(pod.status?.phase) && !whyWaiting(pod)).length;
    return {
      name,
      provider: labels[providerLabel] ?? "",
      entry: labels[entryLabel] ?? "",
      status: owner ? (ready?.status === "True" ? "Ready" : "NotReady") : "Unserved",
      cordoned: node.spec?.unschedulable ?? false,
      problem: trouble ? { reason: trouble.reason ?? "", message: trouble.message ?? "" } : null,
      network: network ? { reason: network.type, message: network.message ?? "" } : null,
      owner,
      podCIDRs: podCIDRsOf(node),
      pods: { ready: own.length - waiting - finished, waiting, finished },
    };
  });
  const names = new Set(rows.map(({ name }) => name));
  const waiting = pods.flatMap((pod) => {
    const [{ namespace, name }, { nodeName }] = [pod.metadata, pod.spec];
    const isPinned = entries.includes(pod.spec.nodeSelector?.[entryLabel] ?? "");
    const cause = (nodeName ? names.has(nodeName) : isPinned || asksFor(pod, nodes)) && whyWaiting(pod);
    return cause ? { namespace, name, node: nodeName ?? null, ...cause } : [];
  });
  const leaderOf = new Map(
    leases.flatMap(({ metadata: { name = "", labels } = {} }) =>
      labels?.[roleLabel] ? [[labels[roleLabel], holders.get(name)] as const] : [],
    ),
  );
  const leaders = (roles ?? [...leaderOf.keys()])
    .toSorted()
    .map((role) => ({ role, leader: leaderOf.get(role) ?? null }));
  return { nodes: byName(rows), leaders, waiting: byName(waiting) };
}
