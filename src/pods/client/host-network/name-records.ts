/** The addresses that the cluster's DNS would answer with. */

import { grouped } from "../../../data/grouped.ts";
import { parseAddress } from "../../../data/ip.ts";
import { isTerminal, podCondition } from "../../../kube/api/pods.ts";
import type { EndpointSlice, Pod, Service } from "../../../kube/api/types.ts";
import { mostNameRecords, type NameRecord, type NamesFile } from "../../protocol/host-network.ts";

export const serviceLabel = "kubernetes.io/service-name";

export interface NameSources {
  services: readonly Service[];
  slices: readonly EndpointSlice[];
  /** The API server refuses their address in an EndpointSlice. */
  loopbackPods: readonly Pod[];
}

interface Endpoint {
  address: string;
  hostname?: string;
}

/** The slice's controller has already counted every endpoint as ready under `publishNotReadyAddresses`. */
function readyIn({ endpoints }: EndpointSlice): Endpoint[] {
  return (endpoints ?? []).flatMap(({ addresses, conditions, hostname }) =>
    conditions?.ready === false ? [] : addresses.map((address) => ({ address, hostname })),
  );
}

function endpointOf(
  pod: Pod,
  { metadata, spec: { selector = {}, publishNotReadyAddresses } = {} }: Service,
): Endpoint[] {
  const { labels = {}, deletionTimestamp } = pod.metadata;
  const wanted = Object.entries(selector);
  if (wanted.length === 0 || wanted.some(([key, value]) => labels[key] !== value)) return [];
  const isReady = podCondition(pod, "Ready")?.status === "True" && !deletionTimestamp;
  if (isTerminal(pod.status?.phase) || !(isReady || publishNotReadyAddresses)) return [];
  const hostname = pod.spec.subdomain === metadata?.name ? pod.spec.hostname : undefined;
  return [{ address: pod.status?.podIP ?? "", hostname }];
}

/** Beyond the limit, the namespaces that are `first` are the last to lose names, and in those the headless Services. */
export function namesFileOf({ services, slices, loopbackPods }: NameSources, first: ReadonlySet<string>): NamesFile {
  const slicesOf = grouped(slices, ({ metadata }) => [`${metadata?.namespace}/${metadata?.labels?.[serviceLabel]}`]);
  const podsIn = grouped(loopbackPods, ({ metadata }) => [metadata.namespace]);
  const all = services.flatMap((one): NameRecord[] => {
    const { name: service = "", namespace = "" } = one.metadata ?? {};
    const { clusterIP, clusterIPs = [] } = one.spec ?? {};
    if (clusterIP !== "None") return clusterIPs.map((address) => ({ namespace, service, address }));
    return [
      ...(slicesOf.get(`${namespace}/${service}`) ?? []).flatMap(readyIn),
      ...(podsIn.get(namespace) ?? []).flatMap((pod) => endpointOf(pod, one)),
    ].map(({ address, hostname }) => ({
      namespace,
      service,
      address,
      host: hostname || address.replace(/[.:]/g, "-"),
    }));
  });
  const keyOf = ({ namespace, service, address, host }: NameRecord): string =>
    `${first.has(namespace) ? 0 : 1}${host ? 0 : 1} ${namespace} ${service} ${host} ${address}`;
  const byKey = new Map(all.filter(({ address }) => parseAddress(address)).map((record) => [keyOf(record), record]));
  const kept = [...byKey].sort(([a], [b]) => (a < b ? -1 : 1)).slice(0, mostNameRecords);
  return { version: 1, records: kept.map(([, record]) => record), omitted: byKey.size - kept.length };
}
