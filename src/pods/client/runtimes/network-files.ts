import type { Pod } from "../../../kube/api/types.ts";
import { clusterDomain, type ResolverSpec } from "../../protocol/network.ts";

function hostNames({ metadata, spec }: Pod): { short: string; qualified: string | undefined } {
  const short = spec.hostnameOverride ?? (spec.hostname ?? metadata.name).slice(0, 63).replace(/[-.]+$/, "");
  return {
    short,
    qualified: spec.subdomain && `${short}.${spec.subdomain}.${metadata.namespace}.svc.${clusterDomain}`,
  };
}

export function hostnameOf(pod: Pod): string {
  const { short, qualified } = hostNames(pod);
  return (pod.spec.setHostnameAsFQDN && qualified) || short;
}

/** The end of a pod's hosts file. */
export function aliasesOf({ spec: { hostAliases = [] } }: Pod): string {
  const lines = hostAliases.map(({ ip, hostnames = [] }) => `${[ip, ...hostnames].join("\t")}\n`);
  return lines.length > 0 ? `\n# Entries added by HostAliases.\n${lines.join("")}` : "";
}

function hostsFile(pod: Pod, podIP: string): string {
  const { short, qualified } = hostNames(pod);
  return [
    "# Kubernetes-managed hosts file.",
    "127.0.0.1\tlocalhost",
    "::1\tlocalhost ip6-localhost ip6-loopback",
    "fe00::0\tip6-localnet",
    "fe00::0\tip6-mcastprefix",
    "fe00::1\tip6-allnodes",
    "fe00::2\tip6-allrouters",
    [podIP, qualified, short].filter(Boolean).join("\t"),
    aliasesOf(pod),
  ].join("\n");
}

/** The cluster's DNS is out of reach of the host's network, so there the host's resolver stands in for it. */
export function resolverOf(
  { metadata, spec: { dnsPolicy, dnsConfig = {} } }: Pod,
  hasOwnNetwork: boolean,
): ResolverSpec {
  const asks = dnsPolicy === "None" ? "nobody" : hasOwnNetwork && dnsPolicy !== "Default" ? "cluster" : "host";
  return {
    asks,
    firstSearches:
      asks === "cluster" ? [`${metadata.namespace}.svc.`, "svc.", ""].map((part) => part + clusterDomain) : [],
    nameservers: [...(dnsConfig.nameservers ?? [])],
    searches: [...(dnsConfig.searches ?? [])],
    options: (dnsConfig.options ?? []).map(({ name, value }) => (value ? `${name}:${value}` : `${name}`)),
  };
}

/** The files of /etc that are the same on any host, by name. */
export function networkFiles(pod: Pod, podIP: string): Record<string, string> {
  return { hosts: hostsFile(pod, podIP), hostname: `${hostnameOf(pod)}\n` };
}
