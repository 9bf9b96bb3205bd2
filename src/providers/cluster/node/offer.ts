/** What the remote cluster has free for us. */
import { podRequest } from "../../../kube/pod-requests.ts";
import { allContainers } from "../../../kube/pods.ts";
import { formatQuantity, parseQuantity } from "../../../kube/quantity.ts";
import { tolerates } from "../../../kube/taints.ts";
import type { ContainerImage, Node, PodSpec } from "../../../kube/types.ts";
import type { ClusterOptions } from "../options.ts";
import { leadsOnward } from "../pod/placement.ts";
import type { Offer } from "./kinds.ts";

/** What a pod of somebody else takes of a remote node, in billionths. */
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

export function takesOurPods({ metadata: { labels = {} } = {}, spec, status }: Node, terms: Terms): boolean {
  const barring = spec?.taints?.filter(({ effect }) => effect !== "PreferNoSchedule") ?? [];
  return (
    !spec?.unschedulable &&
    !leadsOnward(labels) &&
    (status?.conditions ?? []).some(({ type, status: value }) => type === "Ready" && value === "True") &&
    Object.entries(terms.remoteNodeSelector).every(([key, value]) => labels[key] === value) &&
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
