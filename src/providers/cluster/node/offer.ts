/** What the remote cluster has free for us. */

import {
  allContainers,
  type ContainerImage,
  formatQuantity,
  type Node,
  parseQuantity,
  type Pod,
  podCondition,
  podRequest,
  type PodSpec,
  tolerates,
} from "../../../exports/kube.ts";
import type { ClusterOptions } from "../options.ts";
import { isSelected } from "../pod/placement.ts";
import type { Offer } from "./kinds.ts";

/** What a pod takes of a remote node, in billionths. */
export interface PodRequests {
  node: string | undefined;
  requests: [resource: string, amount: bigint][];
}

type Terms = Pick<ClusterOptions, "remoteNodeSelector" | "remoteTolerations" | "offer">;

const unit = 10n ** 9n;
/** As many as a kubelet lists. */
const maxImages = 50;

export function tenancyOf(spec: PodSpec): PodRequests {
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

function sumOf(pods: readonly PodRequests[], resource: string): bigint {
  return pods
    .flatMap(({ requests }) => requests)
    .reduce((sum, [name, amount]) => (name === resource ? sum + amount : sum), 0n);
}

/**
 * The node's capacity. The scheduler at home counts each pod against it, also one that takes nothing of the remote
 * because no node there fits it. So it grows by what those ask for, which lets more of them in. That is harmless for
 * pods that are larger than every node. Others may yet run, so they count only where the offer is no limit of the
 * operator's, and only up to one more offer, so that the remote does not draw every waiting pod.
 */
export function capacityWith(
  offered: Offer["resources"],
  unplaced: readonly PodRequests[],
  allNodes: readonly Node[],
  terms: Terms,
): Record<string, string> {
  const nodes = unplaced.length > 0 ? allNodes.filter((node) => takesOurPods(node, terms)) : [];
  const isOversized = ({ requests }: PodRequests): boolean =>
    nodes.every(({ status }) =>
      requests.some(([name, amount]) => amount > parseQuantity(status?.allocatable?.[name] ?? "0")),
    );
  const oversized = nodes.length > 0 ? unplaced.filter(isOversized) : [];
  const others = nodes.length > 0 && terms.offer.share >= 100 ? unplaced.filter((pod) => !isOversized(pod)) : [];
  const entries = Object.entries(offered).map(([name, text]): [string, string] => {
    const [amount, waiting] = [parseQuantity(`${text}`), sumOf(others, name)];
    const extra = sumOf(oversized, name) + (waiting < amount ? waiting : amount);
    return [name, extra === 0n ? `${text}` : quantityOf(name, amount + extra)];
  });
  return Object.fromEntries(entries);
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
export function offerOf(allNodes: Node[], tenancies: Iterable<PodRequests>, terms: Terms): Offer {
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
