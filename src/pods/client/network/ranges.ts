/** The range that an entry's pods get their addresses from, and the ranges that it must keep clear of. */

import { formatCidr, overlap, parseCidr, parseNetwork, sizeOf, parseAddress, type Cidr } from "../../../data/ip.ts";
import { routesIn } from "../../../host/routes.ts";
import { sameJson } from "../../../kube/api/equality.ts";
import { isNotFound } from "../../../kube/api/errors.ts";
import { asLabelValue } from "../../../kube/api/names.ts";
import { entryLabel, podCIDRsOf } from "../../../kube/api/nodes.ts";
import * as resources from "../../../kube/api/resources.ts";
import type { Node } from "../../../kube/api/types.ts";
import type { KubeClient } from "../../../kube/client/client.ts";
import type { HostNetwork } from "../../../site/host/identity.ts";
import { gatewayLink, hubAnnotation } from "../../protocol/gateway.ts";
import type { Endpoint } from "../../protocol/hub.ts";

/** On each node of an entry with a pod network: the ranges of its pods, separated by commas. */
export const rangesAnnotation = "farlet.io/pod-ranges";

/** Private first, since some programs announce no other address of their own. The last is that of carriers' NAT. */
export const poolRanges = ["10.208.0.0/12", "172.24.0.0/13", "100.96.0.0/12"];
const pools = poolRanges.map(parseCidr);
const blockPrefix = 20;
export const neverForPods = ["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3"];

export interface Taken {
  range: string;
  /** Such as `the node a`. */
  by: string;
}

export interface Survey {
  taken: Taken[];
  /** Undefined if the API server is too old to tell. */
  serviceRanges: string[] | undefined;
  /** The Service `kubernetes`. */
  apiService: Endpoint;
}

export function isIPv4Range(text: string): boolean {
  return (
    /^[\d.]+\/\d{1,2}$/.test(text) &&
    Number(text.split("/")[1]) <= 32 &&
    parseAddress(text.split("/")[0] ?? "") !== undefined
  );
}

/** Each real node's range is held against every node's address. */
const parsed = new WeakMap<Taken, Cidr>();

function cidrOf(taken: Taken): Cidr {
  const cidr = parsed.get(taken) ?? parseNetwork(taken.range);
  parsed.set(taken, cidr);
  return cidr;
}

export function clashOf(range: string, taken: readonly Taken[]): Taken | undefined {
  const cidr = parseCidr(range);
  const reserved = neverForPods.map((one) => ({ range: one, by: "the protocol itself" }));
  return [...reserved, ...taken].find((other) => overlap(cidr, cidrOf(other)));
}

export function whyTaken(range: string, taken: readonly Taken[]): string | undefined {
  const clash = clashOf(range, taken);
  return clash && `${range} overlaps ${clash.range}, of ${clash.by}`;
}

/** A free block. `random` keeps two entries that start together apart. */
export function chooseRange(taken: readonly Taken[], random = Math.random()): string | undefined {
  const ranges = taken.map(({ range }) => parseNetwork(range));
  for (const pool of pools) {
    const size = sizeOf({ ...pool, prefix: blockPrefix });
    const blocks = Array.from({ length: Number(sizeOf(pool) / size) }, (_, index): Cidr => ({
      ...pool,
      prefix: blockPrefix,
      value: pool.value + BigInt(index) * size,
    })).filter((block) => !ranges.some((range) => overlap(block, range)));
    const block = blocks[Math.floor(random * blocks.length)];
    if (block) return formatCidr(block);
  }
  return undefined;
}

/** Names the widest of what is taken in each pool. */
export function whyNoRange(taken: readonly Taken[]): string {
  const widestFirst = taken.toSorted((a, b) => cidrOf(a).prefix - cidrOf(b).prefix);
  const causes = poolRanges.flatMap((pool) => whyTaken(pool, widestFirst) ?? []);
  return `every range that farlet would choose from is taken: ${causes.join("; ")}. Free one, or set podCIDR`;
}

/**
 * What this host has a route to. One as wide as half of all addresses only stands in for the default route, and a
 * gateway's may lead to the very entry that asks.
 */
export function takenByHost({ routes, subnets }: Pick<HostNetwork, "routes" | "subnets">): Taken[] {
  const routed = routesIn(routes).flatMap(({ link, range, prefix }) =>
    prefix >= 8 && link !== gatewayLink ? range : [],
  );
  return [...routed, ...subnets].map((range) => ({ range, by: "a network of this host" }));
}

/** What a node's annotation says, which may be no ranges at all. */
export function rangesOf({ metadata }: Node): string[] {
  return metadata?.annotations?.[rangesAnnotation]?.split(",") ?? [];
}

export function addressesOf({ metadata, status }: Node): Taken[] {
  const own = (status?.addresses ?? []).filter(({ address }) => parseAddress(address));
  return own.map(({ address }) => ({ range: address, by: `the node ${metadata?.name}` }));
}

/** All of a node that tells of its ranges, its addresses and its hub. */
export function networkPartOf({ metadata = {}, spec, status }: Node): Node {
  const { name, uid, creationTimestamp, labels, annotations: all = {} } = metadata;
  const kept = Object.entries(all).filter(([key]) => key === rangesAnnotation || key === hubAnnotation);
  return {
    metadata: { name, uid, creationTimestamp, labels, annotations: Object.fromEntries(kept) },
    spec: { podCIDR: spec?.podCIDR, podCIDRs: spec?.podCIDRs },
    status: { addresses: status?.addresses },
  };
}

/** Most writes of a node change nothing of `networkPartOf`. */
export function isSameNetwork(node: Node, previous: Node | undefined): boolean {
  return previous !== undefined && sameJson(networkPartOf(node), networkPartOf(previous));
}

/** farlet annotates only its own nodes, and with no range that overlaps the Services' or the protocol's. */
export function takenByNode(node: Node, entry: string, ofServices: readonly Taken[]): Taken[] {
  const { name, labels = {} } = node.metadata ?? {};
  if (labels[entryLabel] === asLabelValue(entry)) return addressesOf(node);
  const by = `the pods of the node ${name}`;
  const claimed = labels[entryLabel] ? rangesOf(node) : [];
  const wayOut = `if that node is retired, delete it or its annotation ${rangesAnnotation}`;
  return [
    ...podCIDRsOf(node)
      .filter(isIPv4Range)
      .map((range) => ({ range, by })),
    ...claimed
      .filter((range) => isIPv4Range(range) && !clashOf(range, ofServices))
      .map((range) => ({ range, by: `${by} (${wayOut})` })),
    ...addressesOf(node),
  ];
}

export async function surveyCluster(client: KubeClient, entry: string, signal: AbortSignal): Promise<Survey> {
  const [nodes, services] = await Promise.all([
    client.list(resources.nodes, { signal, notOlderThan: "0" }),
    surveyServices(client, signal),
  ]);
  return {
    ...services,
    taken: [...services.taken, ...nodes.items.flatMap((node) => takenByNode(node, entry, services.taken))],
  };
}

export async function surveyServices(client: KubeClient, signal: AbortSignal): Promise<Survey> {
  const [ranges, services] = await Promise.all([
    client.list(resources.serviceCIDRs, { signal }).catch((error: unknown) => {
      if (!isNotFound(error)) throw error;
    }),
    client.list(resources.services, { signal, namespace: "default", fieldSelector: "metadata.name=kubernetes" }),
  ]);
  const { clusterIP: host = "", ports = [] } = services.items[0]?.spec ?? {};
  if (parseAddress(host)?.bits !== 32)
    throw new Error("the pod network is IPv4, and the Service kubernetes has no such address");
  const serviceRanges = ranges?.items.flatMap(({ spec }) => spec?.cidrs ?? []).filter(isIPv4Range);
  // kubeadm's is the widest that is common.
  const ofServices = (serviceRanges?.length ? serviceRanges : [`${host}/12`]).map((range) => ({
    range,
    by: "the cluster's Services",
  }));
  return {
    taken: ofServices,
    serviceRanges: serviceRanges?.length ? serviceRanges : undefined,
    apiService: { host, port: ports[0]?.port ?? 443 },
  };
}
