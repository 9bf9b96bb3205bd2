import type { Pod } from "../../../kube/api/types.ts";

const clusterDomain = "cluster.local";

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

/** The host's resolver with the pod's additions: on the host's network the cluster's DNS is out of reach. */
function resolverFile({ spec: { dnsPolicy, dnsConfig = {} } }: Pod, hostResolver: string): string {
  const lines = dnsPolicy === "None" ? [] : hostResolver.split("\n").map((line) => line.trim().split(/\s+/));
  const words = (keyword: string): string[] => lines.flatMap(([first, ...rest]) => (first === keyword ? rest : []));
  const added = (dnsConfig.options ?? []).map(({ name, value }) => (value ? `${name}:${value}` : `${name}`));
  const options = new Map([...words("options"), ...added].map((option) => [option.split(":")[0], option]));
  const searches = new Set([...words("search"), ...(dnsConfig.searches ?? [])]);
  const servers = new Set([...words("nameserver"), ...(dnsConfig.nameservers ?? [])]);
  return [
    searches.size > 0 ? `search ${[...searches].join(" ")}\n` : "",
    ...[...servers].slice(0, 3).map((server) => `nameserver ${server}\n`),
    options.size > 0 ? `options ${[...options.values()].join(" ")}\n` : "",
  ].join("");
}

/** The files of /etc that the kubelet makes for a pod, by name. */
export function networkFiles(pod: Pod, podIP: string, hostResolver: string): Record<string, string> {
  return {
    hosts: hostsFile(pod, podIP),
    hostname: `${hostnameOf(pod)}\n`,
    "resolv.conf": resolverFile(pod, hostResolver),
  };
}
