import { sleep } from "../../src/async/time.ts";
import type { Cluster } from "../../test/support/cluster.ts";

type Work = { writes: Map<string, number>; podReads: number; cpuSeconds: number };

/** What an API server has done so far, by its own metrics. Heartbeats are not among the writes. */
export async function workOf(cluster: Pick<Cluster, "kubectl">): Promise<Work> {
  let podReads = 0;
  const writes = new Map<string, number>();
  const metrics = await cluster.kubectl(["get", "--raw", "/metrics"]);
  for (const [, labels, value] of metrics.matchAll(/^apiserver_request_total\{(.*)\} (\S+)$/gm)) {
    const { verb, resource, subresource, code } = Object.fromEntries(
      Array.from(labels.matchAll(/(\w+)="([^"]*)"/g), (match) => match.slice(1)),
    );
    if (verb === "GET" && resource === "pods") podReads += Number(value);
    if (!/^(POST|PUT|PATCH|APPLY|DELETE)$/.test(verb) || resource === "leases") continue;
    const key = `${verb} ${resource}${subresource && `/${subresource}`}${code < "400" ? "" : ` (${code})`}`;
    writes.set(key, (writes.get(key) ?? 0) + Number(value));
  }
  return { writes, podReads, cpuSeconds: Number(/^process_cpu_seconds_total (\S+)$/m.exec(metrics)![1]) };
}

const total = ({ writes }: Work) => [...writes.values()].reduce((sum, count) => sum + count, 0);

/** Once writes have all but ceased, so that late events count too, and burden no later run. */
export async function settledWork(cluster: Cluster) {
  for (let before = await workOf(cluster); ;) {
    await sleep(1000);
    const now = await workOf(cluster);
    if (total(now) - total(before) < 5) return now;
    before = now;
  }
}

export function workPerPod(before: Work, after: Work, pods: number) {
  const kinds = Array.from(
    after.writes,
    ([key, count]) => [key, (count - (before.writes.get(key) ?? 0)) / pods] as const,
  );
  const common = kinds.filter(([, each]) => each >= 0.05).map(([key, each]) => `${each.toFixed(1)} ${key}`);
  const cpuMs = (1000 * (after.cpuSeconds - before.cpuSeconds)) / pods;
  return `${cpuMs.toFixed(1)} ms of CPU, ${((total(after) - total(before)) / pods).toFixed(1)} writes (${common.join(", ")})`;
}

/** The requests for single pods between the two, refused ones too. */
export function podRequests(before: Work, after: Work) {
  const ofPods = ({ writes }: Work) =>
    [...writes].reduce((sum, [key, count]) => sum + (/ pods\b/.test(key) ? count : 0), 0);
  return { writes: ofPods(after) - ofPods(before), reads: after.podReads - before.podReads };
}
