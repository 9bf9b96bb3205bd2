import { text } from "node:stream/consumers";
import { z } from "zod";
import { allContainerStatuses, type KubeObject, parseQuantity, type Pod, resources } from "../../exports/kube.ts";
import { grouped, messageOf, type NodeUsage, PodTotals, type Usage, withDeadline } from "../../exports/sdk.ts";
import { originLabel } from "./keys.ts";
import type { Remote } from "./remote/remote.ts";

interface PodMetrics extends KubeObject {
  timestamp: string;
  containers?: { name: string; usage: { cpu: string; memory: string } }[];
}

const podMetrics: resources.Resource<PodMetrics> = {
  apiVersion: "metrics.k8s.io/v1beta1",
  kind: "PodMetrics",
  plural: "pods",
  namespaced: true,
};

const container = z.object({
  name: z.string(),
  cpu: z.object({ time: z.string(), usageCoreNanoSeconds: z.number() }),
  memory: z.object({
    workingSetBytes: z.number(),
    rssBytes: z.number().optional(),
    availableBytes: z.number().optional(),
  }),
});
const summary = z.object({
  pods: z
    .array(z.object({ podRef: z.object({ uid: z.string() }), containers: z.array(z.unknown()).nullish() }))
    .nullish(),
});

/** Of each of the two sources, so that both fit a scrape. */
const deadlineMs = 3000;

const sum = (numbers: number[]): number => numbers.reduce((a, b) => a + b, 0);

type Pair = [uid: string, there: Pod];

/** The longest that a metrics-server takes a container for new, and its count for all that it has used. */
const youngMs = 60_000;

/**
 * Makes a kubelet's count of CPU time out of a rate. A count of 0 would have metrics-server drop the whole pod, and one
 * that went on over a restart would be taken for what the new run has used.
 */
export function countedUse(before: Usage | undefined, time: number, startedAt: number, nanoCores: number): number {
  const isSameRun = before !== undefined && before.time >= startedAt;
  const since = isSameRun ? before.time : time - startedAt <= youngMs ? startedAt : time;
  return (isSameRun ? before.cpuNanoseconds : 1) + Math.round((nanoCores * Math.max(0, time - since)) / 1000);
}

/** Measures our pods by their nodes' summaries, or else by the remote's metrics API. One failure loses no other figure. */
export class RemoteStats {
  readonly #remote: Remote;
  readonly #asksNodes: boolean;
  readonly #totals = new PodTotals();
  /** The last figures, by pod and container: the metrics API gives rates, and a kubelet counts. */
  #last: NodeUsage["pods"] = {};
  /** Of the pods that the metrics API has measured. It follows our own clock, as the node's figures do. */
  #ofRates = { time: Date.now(), cpuNanoseconds: 0 };

  constructor(remote: Remote, asksNodes: boolean) {
    [this.#remote, this.#asksNodes] = [remote, asksNodes];
  }

  async measure(pairs: Pair[], signal: AbortSignal): Promise<NodeUsage> {
    const pods: NodeUsage["pods"] = {};
    const each = (
      groups: Map<string, Pair[]>,
      read: (key: string, group: Pair[], deadline: AbortSignal) => Promise<void>,
    ): Promise<unknown> =>
      Promise.all(
        Array.from(groups, ([key, group]) =>
          withDeadline(deadlineMs, signal, (deadline) => read(key, group, deadline)).catch((error: unknown) =>
            this.#remote.log.debug({ source: key, error: messageOf(error) }, "cannot read remote stats"),
          ),
        ),
      );
    await each(
      grouped(this.#asksNodes ? pairs : [], ([, { spec }]) => [spec.nodeName]),
      (node, group, deadline) => this.#readSummary(node, group, pods, deadline),
    );
    const counts = { pods: { ...pods } };
    const rates: number[] = [];
    const rest = pairs.filter(([uid]) => !pods[uid]);
    await each(
      grouped(rest, ([, { metadata }]) => [metadata.namespace]),
      async (namespace, group, deadline) => void rates.push(await this.#readMetrics(namespace, group, pods, deadline)),
    );
    this.#last = Object.fromEntries(pairs.map(([uid]) => [uid, pods[uid] ?? this.#last[uid] ?? {}]));
    const { time, cpuNanoseconds } = this.#totals.add(
      counts,
      pairs.map(([uid]) => uid),
    );
    const used = Math.round((sum(rates) * Math.max(0, time - this.#ofRates.time)) / 1000);
    this.#ofRates = { time, cpuNanoseconds: this.#ofRates.cpuNanoseconds + used };
    const workingSetBytes = sum(
      Object.values(pods).flatMap((one) => Object.values(one).map((usage) => usage.workingSetBytes)),
    );
    return { pods, node: { time, cpuNanoseconds: 1 + cpuNanoseconds + this.#ofRates.cpuNanoseconds, workingSetBytes } };
  }

  async #readSummary(name: string, pairs: Pair[], into: NodeUsage["pods"], signal: AbortSignal): Promise<void> {
    const options = { subresource: "proxy/stats/summary", parameters: { only_cpu_and_memory: "true" }, signal };
    const { pods } = summary.parse(
      JSON.parse(await text(await this.#remote.client.read(resources.nodes, { name }, options))),
    );
    const homes = new Map(pairs.map(([uid, { metadata }]) => [metadata.uid, uid]));
    for (const { podRef, containers } of pods ?? []) {
      const uid = homes.get(podRef.uid);
      const measured = (containers ?? []).flatMap((one) => container.safeParse(one).data ?? []);
      if (!uid || measured.length === 0) continue;
      into[uid] = Object.fromEntries(
        measured.map(({ name: key, cpu, memory }) => [
          key,
          { time: Date.parse(cpu.time), cpuNanoseconds: cpu.usageCoreNanoSeconds, ...memory },
        ]),
      );
    }
  }

  /** Gives the nanocores that these pods use together. */
  async #readMetrics(namespace: string, pairs: Pair[], into: NodeUsage["pods"], signal: AbortSignal): Promise<number> {
    const { client, origin } = this.#remote;
    const { items } = await client.list(podMetrics, { namespace, labelSelector: `${originLabel}=${origin}`, signal });
    const byName = new Map(pairs.map((pair) => [pair[1].metadata.name, pair]));
    let total = 0;
    for (const { metadata, timestamp, containers = [] } of items) {
      const [uid, there] = byName.get(metadata?.name ?? "") ?? [];
      if (!uid || !there) continue;
      const time = Date.parse(timestamp);
      const starts = new Map(allContainerStatuses(there).map(({ name, state }) => [name, state?.running?.startedAt]));
      const counted = containers.flatMap(({ name, usage }): [string, Usage][] => {
        const startedAt = Date.parse(starts.get(name) ?? "");
        // It is of an earlier run, or of an earlier pod of this name.
        if (!(time >= startedAt)) return [];
        const nanoCores = Number(parseQuantity(usage.cpu));
        total += nanoCores;
        const cpuNanoseconds = countedUse(this.#last[uid]?.[name], time, startedAt, nanoCores);
        return [[name, { time, cpuNanoseconds, workingSetBytes: Number(parseQuantity(usage.memory) / 10n ** 9n) }]];
      });
      into[uid] = Object.fromEntries(counted);
    }
    return total;
  }
}
