import type { ClusterNamesSpec, NameRecord } from "../../protocol/host-network.ts";
import { clusterDomain } from "../../protocol/network.ts";

/** musl reads 512 bytes of a line. */
const longestLine = 400;
const isLabel = (text: string): boolean => /^[a-z0-9-]{1,63}$/.test(text);

/** All that a pod's search list would complete to the name, the whole name first. */
function formsOf(name: string, namespace: string, isOwn: boolean): string[] {
  const below = `${name}.${namespace}`;
  return [`${below}.svc.${clusterDomain}`, `${below}.svc`, below, ...(isOwn ? [name] : [])];
}

/** The lines of a hosts file for a pod of `namespace`. A name that `fixed` gives an address gets no other. */
export function hostsLines(
  records: readonly NameRecord[],
  { namespace: own, scope }: { namespace: string; scope: ClusterNamesSpec["scope"] },
  fixed: string,
): string[] {
  const taken = new Set(fixed.replace(/#.*/g, "").toLowerCase().split(/\s+/));
  const lines = records.flatMap(({ namespace, service, address, host }) => {
    const isOwn = namespace === own;
    if (scope === "headless" && !(isOwn && host)) return [];
    if (![namespace, service, host ?? service].every(isLabel) || !/^[\da-f.:]+$/i.test(address)) return [];
    const ofService = formsOf(service, namespace, isOwn);
    const ofPod = `${address.replace(/[.:]/g, "-")}.${namespace}.pod`;
    // The first name of a line is the canonical one of all the others, so each of the three has its own line.
    const groups = host
      ? [formsOf(`${host}.${service}`, namespace, isOwn), ofService, [`${ofPod}.${clusterDomain}`, ofPod]]
      : [ofService];
    return groups
      .map((names) => names.filter((name) => !taken.has(name)).join(" "))
      .flatMap((names) => (names.length > longestLine ? names.split(" ") : names || []))
      .map((names) => `${address} ${names}`);
  });
  return [...new Set(lines)];
}
