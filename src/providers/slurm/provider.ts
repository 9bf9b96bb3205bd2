import { resolvePath } from "../../exports/host.ts";
import type { Pod } from "../../exports/kube.ts";
import {
  apptainerFeatures,
  apptainerOptions,
  apptainerPlanner,
  channelStreams,
  type EvictionManager,
  type RemoteSupervisor,
} from "../../exports/pods.ts";
import {
  defineProvider,
  PodTotals,
  type Backend,
  type Feature,
  type InstanceState,
  type NodeUsage,
  type PodFacts,
  type Workload,
} from "../../exports/sdk.ts";
import { slurmChecks } from "./checks.ts";
import { Commands } from "./commands.ts";
import { Controller } from "./controller.ts";
import { ensureJob } from "./ensure-job.ts";
import { findWorkFolder } from "./find-work-folder.ts";
import type { JobServices } from "./job-pod.ts";
import { JobPods } from "./job-pods.ts";
import { slurmOptions } from "./options.ts";
import { PartitionNodes } from "./partition-nodes.ts";
import { workPressure } from "./work-pressure.ts";

export const slurmFeatures: readonly Feature[] = [...apptainerFeatures, "gpus"];

function slurmBackend(
  services: JobServices,
  pods: JobPods,
  nodes: PartitionNodes,
  evictions: EvictionManager,
): Backend {
  const { runtime, work } = services;
  const totals = new Map<string, PodTotals>();
  function supervisorOf({ metadata }: Pod): RemoteSupervisor {
    const job = pods.get(metadata.uid);
    if (!job) throw new Error("the pod has no job");
    return job.supervisor;
  }
  const streams = channelStreams((pod, signal) => supervisorOf(pod).connect(signal));

  return {
    supports: slurmFeatures,
    queues: true,
    async ensure(pod, resolvers): Promise<void> {
      const { nodeName: node = "" } = pod.spec;
      const partition = nodes.partitionOf(node);
      if (!partition) throw new Error(`the node ${node} has no partition`);
      if (!evictions.admit(pod, pods.get(pod.metadata.uid) !== undefined)) return;
      const placed = { ...services, partition, outage: () => nodes.outage };
      await ensureJob(pod, pods.obtain(node, pod.metadata), resolvers, placed).finally(() => pods.submitted());
    },
    async stop({ uid }, options): Promise<void> {
      if (options.pod) evictions.follow(options.pod);
      await pods.get(uid)?.stop(options, !nodes.outage);
      evictions.stopped(uid);
      await pods.get(uid)?.supervisor.dropSecrets();
      await runtime.release?.(uid);
    },
    async remove({ uid }): Promise<void> {
      work.check();
      await runtime.release?.(uid);
      await pods.remove(uid);
      evictions.forget(uid);
    },
    list: (node): Workload[] => pods.all().flatMap((pod) => (pod.node === node ? pod.workload : [])),
    instance(node): InstanceState {
      if (nodes.outage) return "unknown";
      return nodes.partitionOf(node) || pods.all().some((pod) => pod.node === node) ? "exists" : "gone";
    },
    check: () => work.check(),
    logs: (pod, container, options) => supervisorOf(pod).logs(pod, container, options),
    portForward: (pod, port, signal) => supervisorOf(pod).portForward(port, signal),
    ...streams,
    async stats(node, running, signal): Promise<NodeUsage> {
      const usage = await streams.stats(node, running, signal);
      const total = totals.get(node) ?? new PodTotals();
      totals.set(node, total);
      return {
        ...usage,
        node: total.add(
          usage,
          running.map(({ metadata }) => metadata.uid),
        ),
      };
    },
  };
}

/** Runs each pod as a Slurm job, with a node for each partition. */
export const slurm = defineProvider({
  type: "slurm",
  options: slurmOptions,
  onHost: true,
  checks: slurmChecks,
  outageToleranceMs: Infinity,
  // The partitions share one queue, one work folder and one image cache.
  replicas: "standby",
  async probe({ options, baseDir, signal }): Promise<void> {
    await new Commands(options.binDir && resolvePath(baseDir, options.binDir), signal).run("sinfo", ["--summarize"]);
  },
  async start(context): Promise<Backend> {
    const { options, baseDir, signal } = context;
    const commands = new Commands(options.binDir && resolvePath(baseDir, options.binDir), signal);
    const controller = new Controller(commands, options.pollInterval);
    const work = await findWorkFolder(context, controller);
    const runtime = apptainerPlanner(context, { ...apptainerOptions(context, work.images), elsewhere: true });
    const report = (uid: string, facts: PodFacts): void => context.report(uid, evictions.amend(uid, facts));
    const services = { context: { ...context, report }, controller, work, runtime };
    const pods = new JobPods(services);
    await runtime.retain?.(pods.all().map(({ workload }) => workload.uid));

    const hasPods = (node: string): boolean => pods.all().some((pod) => pod.node === node);
    const nodes = new PartitionNodes({
      context,
      commands,
      storageBytes: work.size(),
      site: work.site,
      hasPods,
    });
    const evictions: EvictionManager = workPressure(context, services, pods, nodes);
    await nodes.start();
    await evictions.start();
    pods.follow((failure) => nodes.heard(failure));
    return slurmBackend(services, pods, nodes, evictions);
  },
});
