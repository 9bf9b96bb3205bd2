import { sleep } from "../src/kube/time.ts";
import type { Cluster } from "../test/support/cluster.ts";

type Counts = Map<string, number>;

/** The writes that an API server has served, by its own metrics. Heartbeats are left out. */
async function writesOf(cluster: Cluster): Promise<Counts> {
  const counts: Counts = new Map();
  const metrics = await cluster.kubectl(["get", "--raw", "/metrics"]);
  for (const [, labels, value] of metrics.matchAll(/^apiserver_request_total\{(.*)\} (\S+)$/gm)) {
    const { verb, resource, subresource, code } = Object.fromEntries(
      Array.from(labels.matchAll(/(\w+)="([^"]*)"/g), (match) => match.slice(1)),
    );
    if (!/^(POST|PUT|PATCH|APPLY|DELETE)$/.test(verb) || resource === "leases") continue;
    const key = `${verb} ${resource}${subresource && `/${subresource}`}${code < "400" ? "" : ` (${code})`}`;
    counts.set(key, (counts.get(key) ?? 0) + Number(value));
  }
  return counts;
}

const total = (counts: Counts) => [...counts.values()].reduce((sum, count) => sum + count, 0);

/** Once they have all but ceased, so that late events count too, and burden no later run. */
export async function settledWrites(cluster: Cluster) {
  for (let before = await writesOf(cluster); ;) {
    await sleep(1000);
    const now = await writesOf(cluster);
    if (total(now) - total(before) < 5) return now;
    before = now;
  }
}

export function writesPerPod(before: Counts, after: Counts, pods: number) {
  const kinds = Array.from(after, ([key, count]) => [key, (count - (before.get(key) ?? 0)) / pods] as const);
  const common = kinds.filter(([, each]) => each >= 0.05).map(([key, each]) => `${each.toFixed(1)} ${key}`);
  return [((total(after) - total(before)) / pods).toFixed(1), ...common].join("; ");
}
