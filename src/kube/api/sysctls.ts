import type { PodSpec } from "./types.ts";

const safeOfNetwork =
  `ip_local_port_range ip_local_reserved_ports ip_unprivileged_port_start ping_group_range tcp_fin_timeout
  tcp_keepalive_intvl tcp_keepalive_probes tcp_keepalive_time tcp_rmem tcp_syncookies tcp_wmem`.split(/\s+/);

/** Those that a kubelet allows by default. */
const safe = new Set(["kernel/shm_rmid_forced", ...safeOfNetwork.map((name) => `net/ipv4/${name}`)]);

/** Below /proc/sys. A name's first separator, a dot or a slash, says which of the two it is written with. */
export function sysctlPath(name: string): string {
  return /^[^./]*\//.test(name) ? name : name.replaceAll(/[./]/g, (mark) => (mark === "." ? "/" : "."));
}

export function isNetworkSysctl(name: string): boolean {
  return sysctlPath(name).startsWith("net/");
}

/** In the kubelet's words. */
export function whyForbidden({ securityContext, hostNetwork, hostIPC }: PodSpec): string | undefined {
  for (const { name } of securityContext?.sysctls ?? []) {
    if (!safe.has(sysctlPath(name))) return `"${name}" not allowlisted`;
    const [namespace, isHosts] = isNetworkSysctl(name) ? ["Net", hostNetwork] : ["IPC", hostIPC];
    if (isHosts) return `"${name}" not allowed with host ${namespace} enabled`;
  }
  return undefined;
}
