import { text } from "node:stream/consumers";
import { z } from "zod";
import { type KubeObject, parseQuantity, type Pod, resources } from "../../exports/kube.ts";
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

type Pair = [uid: string, there: Pod];

/** Measures our pods by their nodes' summaries, or else by the remote's metrics API. One failure loses no other figure. */
export class RemoteStats {
  readonly #remote: Remote;
  readonly #asksNodes: boolean;
  readonly #totals = new PodTotals();
  /** The last figures, by pod and container: the metrics API gives rates, and a kubelet counts. */
  #last: NodeUsage["pods"] = {};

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
    const rest = pairs.filter(([uid]) => !pods[uid]);
    await each(
      grouped(rest, ([, { metadata }]) => [metadata.namespace]),
      (namespace, group, deadline) => this.#readMetrics(namespace, group, pods, deadline),
    );
    this.#last = Object.fromEntries(pairs.map(([uid]) => [uid, pods[uid] ?? this.#last[uid] ?? {}]));
    return {
      pods,
      node: this.#totals.add(
        { pods },
        pairs.map(([uid]) => uid),
      ),
    };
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

  async #readMetrics(namespace: string, pairs: Pair[], into: NodeUsage["pods"], signal: AbortSignal): Promise<void> {
    const { client, origin } = this.#remote;
    const { items } = await client.list(podMetrics, { namespace, labelSelector: `${originLabel}=${origin}`, signal });
    const homes = new Map(pairs.map(([uid, { metadata }]) => [metadata.name, uid]));
    for (const { metadata, timestamp, containers = [] } of items) {
      const uid = homes.get(metadata?.name ?? "");
      if (!uid) continue;
      const time = Date.parse(timestamp);
      const counted = containers.map(({ name, usage }): [string, Usage] => {
        const { time: since = time, cpuNanoseconds = 0 } = this.#last[uid]?.[name] ?? {};
        const used = Math.round((Number(parseQuantity(usage.cpu)) * Math.max(0, time - since)) / 1000);
        return [
          name,
          {
            time,
            cpuNanoseconds: cpuNanoseconds + used,
            workingSetBytes: Number(parseQuantity(usage.memory) / 10n ** 9n),
          },
        ];
      });
      into[uid] = Object.fromEntries(counted);
    }
  }
}
