import { basename } from "node:path";
import type { Pod } from "../../exports/kube.ts";
import {
  apptainerOptions,
  apptainerPlanner,
  channelStreams,
  type EvictionManager,
  networkRights,
  onceAnswered,
  PodNetwork,
  type RemoteSupervisor,
  sshOf,
  startSite,
  withSite,
} from "../../exports/pods.ts";
import {
  allFinished,
  defineProvider,
  environmentRights,
  volumeRights,
  PodTotals,
  type Backend,
  type Feature,
  type InstanceState,
  type NodeUsage,
  type PodFacts,
  type Workload,
} from "../../exports/sdk.ts";
import { Allocations } from "./allocations.ts";
import { slurmChecks } from "./checks.ts";
import { findCommands } from "./commands.ts";
import { Controller } from "./controller.ts";
import { ensureJob } from "./ensure-job.ts";
import { findWorkFolder } from "./find-work-folder.ts";
import type { JobServices } from "./member-pod.ts";
import { slurmOptions } from "./options.ts";
import { PartitionNodes } from "./partition-nodes.ts";
import { PortRivals } from "./port-rivals.ts";
import { pingArguments } from "./queue.ts";
import { gangRights } from "./shared/gang-identity.ts";
import { Sharing } from "./shared/sharing.ts";
import { Ledger } from "./usage/ledger.ts";
import { readUsage } from "./usage/read-usage.ts";
import { workFolderPath } from "./work-folder.ts";
import { workPressure } from "./work-pressure.ts";

/** Beside those of its runtime. */
export const slurmFeatures: readonly Feature[] = ["gpus"];

function slurmBackend(
  services: JobServices,
  allocations: Allocations,
  nodes: PartitionNodes,
  evictions: EvictionManager,
): Backend {
  const { site, runtime, work, network } = services;
  const rivals = new PortRivals(services, () => allocations.pods());
  const sharing = new Sharing(services, allocations, nodes, rivals);
  const totals = new Map<string, PodTotals>();
  function supervisorOf({ metadata }: Pod): RemoteSupervisor {
    const member = allocations.pod(metadata.uid);
    if (!member) throw new Error("the pod has no job");
    return member.supervisor;
  }
  const streams = channelStreams((pod, signal) => supervisorOf(pod).connect(signal));

  return {
    supports: [...runtime.supports, ...slurmFeatures],
    queues: true,
    async ensure(pod, resolvers): Promise<void> {
      const { nodeName: node = "" } = pod.spec;
      const partition = nodes.partitionOf(node);
      if (!partition) throw new Error(`the node ${node} has no partition`);
      if (!(await evictions.admit(pod, allocations.pod(pod.metadata.uid) !== undefined))) return;
      const placed = { ...services, partition, partitions: nodes.all(), rivals, sharing, outage: () => nodes.outage };
      const forJob = !services.context.options.pool && !allocations.pod(pod.metadata.uid)?.allocation.id;
      const [placing, preparing] = [allocations.place(node, pod.metadata), work.prepare(node, forJob)];
      await allFinished<unknown>([placing, preparing]);
      const member = await placing;
      await ensureJob(pod, member, resolvers, placed).finally(() => allocations.changed());
    },
    async stop({ uid }, options): Promise<void> {
      if (options.pod) await evictions.follow(options.pod);
      await network.drain(uid, options);
      await allocations.pod(uid)?.stop(options, !nodes.outage);
      evictions.stopped(uid);
      await allocations.pod(uid)?.supervisor.dropSecrets();
      await runtime.release?.(uid);
    },
    async remove({ uid }): Promise<void> {
      await work.check();
      await runtime.release?.(uid);
      await allocations.pod(uid)?.recordCost();
      await allocations.remove(uid);
      evictions.forget(uid);
    },
    list: (node): Workload[] => allocations.pods().flatMap((pod) => (pod.node === node ? pod.workload : [])),
    instance(node): InstanceState {
      if (nodes.outage) return "unknown";
      return nodes.partitionOf(node) || allocations.pods().some((pod) => pod.node === node) ? "exists" : "gone";
    },
    // It must not wait behind the pods' calls, or a busy site would look like one that hangs.
    check: () => work.check(site.readTailAtOnce),
    usageTotals: () => services.ledger.totals(),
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

/** Runs pods in Slurm's jobs, with a node for each partition. */
export const slurm = defineProvider({
  type: "slurm",
  options: slurmOptions,
  onHost: true,
  rights: [...environmentRights, ...volumeRights, ...networkRights, ...gangRights],
  checks: slurmChecks,
  usage: readUsage,
  outageToleranceMs: Infinity,
  // The partitions share one queue, one work folder and one image cache.
  replicas: "standby",
  async probe(context): Promise<void> {
    await withSite(
      "the site",
      context.signal,
      async (site) => {
        await (await findCommands(site, context)).run("squeue", pingArguments);
      },
      sshOf(context.options, context.baseDir),
    );
  },
  async start(context): Promise<Backend> {
    const { options, log, signal } = context;
    const [path, ssh] = [workFolderPath(context), sshOf(options, context.baseDir)];
    const site = startSite({ subject: `the work folder ${path}`, log, signal, ssh, name: basename(path) });
    const network = new PodNetwork(context, { elsewhere: true });
    function report(uid: string, facts: PodFacts): void {
      network.observe(uid, facts);
      context.report(uid, evictions.amend(uid, facts));
    }
    const { services, allocations, storageBytes } = await onceAnswered(context, async () => {
      const controller = new Controller(await findCommands(site, context), options.pollInterval);
      const work = await findWorkFolder(context, site, controller);
      const runtime = await apptainerPlanner(context, site, {
        ...apptainerOptions(context, work.images, network),
        elsewhere: true,
      });
      const ledger = await Ledger.open({ site, work, log, signal });
      const services = { context: { ...context, report }, site, controller, work, runtime, network, ledger };
      const allocations = await Allocations.open(services);
      ledger.retain((uid) => allocations.pod(uid) !== undefined);
      await runtime.retain?.(allocations.pods().map(({ workload }) => workload.uid));
      return { services, allocations, storageBytes: await work.size() };
    });

    network.start(
      allocations.pods().map(({ supervisor }) => supervisor.spec),
      { of: (uid) => allocations.pod(uid)?.allocation.folder.path, direct: services.work.direct },
      ssh && { site, folder: path, require: () => services.work.check() },
    );
    // Before the hub hears of any peer, or it would drop the pools' routers.
    for (const allocation of allocations.shared()) allocation.adoptRoutes();
    const nodes = new PartitionNodes({
      context: { ...context, setNode: network.setNode, removeNode: network.removeNode },
      site,
      commands: services.controller.commands,
      siteFacts: services.work.siteFacts,
      storageBytes,
      hasPods: (node) => allocations.pods().some((pod) => pod.node === node),
      isBusy: () => allocations.pods().some(({ over, isStopping }) => !over && !isStopping),
    });
    const evictions: EvictionManager = workPressure(context, services, allocations, nodes);
    await nodes.start();
    await evictions.start();
    allocations.follow((failure) => nodes.heard(failure));
    return slurmBackend(services, allocations, nodes, evictions);
  },
});
