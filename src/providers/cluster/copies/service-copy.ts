/** A Service as the remote pods see it. Its selector finds our pods there, and copied slices list all the others. */

import type { EndpointSlice, Service } from "../../../exports/kube.ts";
import { homeUid, originLabel } from "../keys.ts";
import type { Remap } from "../remap.ts";
import { carriedAnnotations } from "./exposure.ts";

export const serviceNameLabel = "kubernetes.io/service-name";

/** Without `remoteClass` it is only for pods to call, so it opens no port of a remote host and orders no load balancer. */
export function serviceCopy({ metadata, spec = {} }: Service, origin: string, remoteClass?: string): Service {
  const isBalanced = remoteClass !== undefined;
  const balancer = isBalanced ? spec : {};
  const {
    type,
    selector,
    ports,
    clusterIP,
    externalName,
    sessionAffinity,
    sessionAffinityConfig,
    publishNotReadyAddresses,
  } = spec;
  return {
    metadata: {
      annotations: { ...(isBalanced && carriedAnnotations(metadata, remoteClass)), [homeUid]: metadata?.uid ?? "" },
    },
    spec: {
      type: isBalanced || type === "ExternalName" ? type : "ClusterIP",
      selector: selector && Object.keys(selector).length > 0 ? { ...selector, [originLabel]: origin } : undefined,
      ports: ports?.map((port) => ({ ...port, nodePort: undefined })),
      ...(spec.ipFamilies?.length === 2 && { ipFamilyPolicy: "PreferDualStack" }),
      clusterIP,
      externalName,
      sessionAffinity,
      sessionAffinityConfig,
      publishNotReadyAddresses,
      loadBalancerClass: remoteClass || undefined,
      loadBalancerIP: balancer.loadBalancerIP,
      loadBalancerSourceRanges: balancer.loadBalancerSourceRanges,
      allocateLoadBalancerNodePorts: balancer.allocateLoadBalancerNodePorts,
      externalTrafficPolicy: balancer.externalTrafficPolicy,
    },
  };
}

/** Keeps what the remote has chosen for it: the address, and a load balancer's node ports and default class. */
export function serviceUpdate(wanted: Service, stored: Service): Service {
  const { spec = {}, ...service } = withAnyAddress(wanted);
  if (spec.type !== "LoadBalancer") return { ...service, spec };
  const ports = spec.ports?.map((port) => ({
    ...port,
    nodePort: stored.spec?.ports?.find(({ name }) => name === port.name)?.nodePort,
  }));
  const loadBalancerClass = spec.loadBalancerClass ?? stored.spec?.loadBalancerClass;
  return { ...service, spec: { ...spec, ports, loadBalancerClass } };
}

/** A copy has its Service's address where the remote can give it that. */
export function withAnyAddress({ spec: { clusterIP, ...spec } = {}, ...service }: Service): Service {
  return { ...service, spec: clusterIP === "None" ? { ...spec, clusterIP } : spec };
}

/** Undefined if no endpoint is left. */
export function sliceCopy(slice: EndpointSlice, node: string, toRemote: Remap): EndpointSlice | undefined {
  const endpoints = (slice.endpoints ?? []).flatMap(({ addresses, conditions, hostname, nodeName, targetRef }) => {
    // An address that is no pod's may be reachable without a network between the clusters.
    const seen = addresses.flatMap((address) => toRemote(address) ?? (targetRef ? [] : address));
    return nodeName === node || seen.length === 0 ? [] : { addresses: seen, conditions, hostname };
  });
  const labels = {
    [serviceNameLabel]: slice.metadata?.labels?.[serviceNameLabel] ?? "",
    "endpointslice.kubernetes.io/managed-by": "cluster.farlet.io",
  };
  return endpoints.length > 0
    ? { metadata: { labels }, addressType: slice.addressType, ports: slice.ports, endpoints }
    : undefined;
}
