/** What the remote cluster has free for us. */
import { podRequest } from "../../../kube/pod-requests.ts";
import { allContainers, podCondition } from "../../../kube/pods.ts";
import { formatQuantity, parseQuantity } from "../../../kube/quantity.ts";
import { tolerates } from "../../../kube/taints.ts";
import type { ContainerImage, Node, Pod, PodSpec } from "../../../kube/types.ts";
import type { ClusterOptions } from "../options.ts";
import { isSelected } from "../pod/placement.ts";
import type { Offer } from "./kinds.ts";

/** What a pod takes of a remote node, in billionths. */
export interface Tenancy {
  node: string | undefined;
  requests: [resource: string, amount: bigint][];
}

type Terms = Pick<ClusterOptions, "remoteNodeSelector" | "remoteTolerations" | "offer">;

const unit = 10n ** 9n;
/** As many as a kubelet lists. */
const maxImages = 50;

export function tenancyOf(spec: PodSpec): Tenancy {
  const lists = [
    spec.overhead,
    spec.resources?.requests,
    ...allContainers(spec).map(({ resources }) => resources?.requests),
  ];
  const names = new Set(lists.flatMap((list) => Object.keys(list ?? {})));
  return {
    node: spec.nodeName,
    requests: [["pods", unit], ...Array.from(names, (name): [string, bigint] => [name, podRequest(spec, name)])],
  };
}

export function isUnschedulable(pod: Pod): boolean {
  return !pod.spec.nodeName && podCondition(pod, "PodScheduled")?.reason === "Unschedulable";
}

/**
 * The scheduler at home counts each pod of the node against its capacity, also one that takes nothing of the remote
 * because no node there fits it. So the capacity grows by what those ask for.
 */
export function capacityWith(offered: Offer["resources"], unplaced: readonly Tenancy[]): Record<string, string> {
  const waiting = unplaced.flatMap(({ requests }) => requests);
  const entries = Object.entries(offered).map(([name, amount]) => {
    const extra = waiting.reduce((sum, [resource, request]) => (resource === name ? sum + request : sum), 0n);
    return [
      name,
      extra === 0n
        ? `${amount}`
        : formatQuantity(parseQuantity(`${amount}`) + extra, name === "cpu" ? "decimal" : "binary"),
    ];
  });
  return Object.fromEntries(entries) as Record<string, string>;
}

export function takesOurPods({ metadata: { labels = {} } = {}, spec, status }: Node, terms: Terms): boolean {
  const barring = spec?.taints?.filter(({ effect }) => effect !== "PreferNoSchedule") ?? [];
  return (
    !spec?.unschedulable &&
    isSelected(labels, terms) &&
    (status?.conditions ?? []).some(({ type, status: value }) => type === "Ready" && value === "True") &&
    barring.every((taint) => terms.remoteTolerations.some((toleration) => tolerates(toleration, taint)))
  );
}

/** Rounded down to what the scheduler counts in. */
function quantityOf(resource: string, amount: bigint): string {
  const isBytes = /^(memory|ephemeral-storage|hugepages-)/.test(resource);
  const step = resource === "cpu" ? 10n ** 6n : isBytes ? 2n ** 20n * unit : unit;
  return formatQuantity(amount - (amount % step), isBytes ? "binary" : "decimal");
}

function imagesOf(nodes: Node[]): ContainerImage[] {
  const byName = new Map(
    nodes.flatMap(({ status }) => status?.images ?? []).map((image) => [image.names?.[0] ?? "", image]),
  );
  return [...byName]
    .toSorted(([a, first], [b, second]) => (second.sizeBytes ?? 0) - (first.sizeBytes ?? 0) || a.localeCompare(b))
    .slice(0, maxImages)
    .map(([, image]) => image);
}

/** Our own pods are not among `tenancies`: the scheduler at home counts those. */
export function offerOf(allNodes: Node[], tenancies: Iterable<Tenancy>, terms: Terms): Offer {
  const nodes = allNodes.filter((node) => takesOurPods(node, terms));
  const free = new Map(
    nodes.map(({ metadata, status }) => [
      metadata?.name,
      new Map(Object.entries(status?.allocatable ?? {}).map(([name, amount]) => [name, parseQuantity(amount)])),
    ]),
  );
  for (const { node, requests } of tenancies) {
    const left = free.get(node);
    for (const [name, amount] of requests) if (left?.has(name)) left.set(name, (left.get(name) ?? 0n) - amount);
  }
  const totals = new Map(["cpu", "memory", "pods"].map((name) => [name, 0n]));
  for (const [name, amount] of [...free.values()].flatMap((left) => [...left])) {
    totals.set(name, (totals.get(name) ?? 0n) + (amount > 0n ? amount : 0n));
  }
  const share = BigInt(Math.round(terms.offer.share * 100));
  const labels = ["kubernetes.io/os", "kubernetes.io/arch", ...terms.offer.labels].flatMap((key) => {
    const [value, ...others] = new Set(nodes.map(({ metadata }) => metadata?.labels?.[key]));
    return value === undefined || others.length > 0 ? [] : [[key, value] as const];
  });
  return {
    resources: Object.fromEntries(
      Array.from(totals, ([name, amount]) => [name, quantityOf(name, (amount * share) / 10_000n)]),
    ),
    labels: Object.fromEntries(labels),
    images: imagesOf(nodes),
  };
}
