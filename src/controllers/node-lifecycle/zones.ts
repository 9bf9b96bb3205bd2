import type { LifecycleOptions } from "./options.ts";

export interface ZoneCount {
  ready: number;
  notReady: number;
}

export function zoneOf(labels: Record<string, string> = {}): string {
  const label = (name: string): string =>
    labels[`topology.kubernetes.io/${name}`] ?? labels[`failure-domain.beta.kubernetes.io/${name}`] ?? "";
  return `${label("region")}/${label("zone")}`;
}

/** Such a node is watched and tainted like any other, and says nothing of its zone. */
export function isUncounted(labels: Record<string, string> = {}): boolean {
  return "node.kubernetes.io/exclude-disruption" in labels;
}

/** Many nodes that fail together, while others live, more likely have a network's fault than their own. */
export function isPartlyDisrupted(
  { ready, notReady }: ZoneCount,
  { unhealthyZoneThreshold }: LifecycleOptions,
): boolean {
  return ready > 0 && notReady >= 3 && notReady / (ready + notReady) >= unhealthyZoneThreshold;
}

/** How many of a zone's nodes may get a NoExecute taint in a second, while some node of the cluster is Ready. */
export function taintRate(count: ZoneCount, options: LifecycleOptions): number {
  if (!isPartlyDisrupted(count, options)) return options.evictionRate;
  return count.ready + count.notReady > options.largeClusterSize ? options.secondaryEvictionRate : 0;
}
