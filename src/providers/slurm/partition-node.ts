import { formatQuantity, isLabelValue, parseQuantity, simplified, takesJobsCondition } from "../../exports/kube.ts";
import { type Cause, type NodeDescription, type ResourceList, shortHash } from "../../exports/sdk.ts";
import { gpuResources, vendorOf } from "./gpu-request.ts";
import { defaultPartitionKey, partitionKey } from "./keys.ts";
import type { SlurmOptions } from "./options.ts";
import type { HostSystem, Partition } from "./partitions.ts";

export type NodeSettings = Pick<SlurmOptions, "overcommit" | "capacity" | "gpuVendor">;

const architectures: Record<string, string> = { x86_64: "amd64", aarch64: "arm64" };
/** Kubernetes's usual limit, for a partition of few CPUs. */
const fewestPods = 110;
/** For each host that states no memory. Slurm holds back no job for memory there, so the scheduler holds back no pod. */
const ampleMebibytes = 2 ** 24;

/** A partition whose name Kubernetes cannot take gets a like one, with a hash that keeps `GPU` and `gpu` apart. */
export function nodeName(prefix: string, partition: string): string {
  const plain = simplified(partition, 40);
  if (plain === partition) return `${prefix}-${partition}`;
  return [prefix, plain, shortHash(partition, 6)].filter(Boolean).join("-");
}

function whyClosed({ name, availability, hosts, usableHosts }: Partition): Cause | undefined {
  if (availability === "gone")
    return { reason: "PartitionGone", message: `The partition ${name} has left Slurm, or the configuration.` };
  if (availability !== "up") return { reason: "PartitionClosed", message: `The partition ${name} is ${availability}.` };
  const message = `None of the ${hosts} hosts of the partition ${name} takes jobs.`;
  return usableHosts === 0 ? { reason: "NoUsableHosts", message } : undefined;
}

function resourcesOf(partition: Partition, factor: number, settings: NodeSettings): ResourceList {
  const amounts: Record<string, number> = { cpu: partition.cpus, pods: Math.max(fewestPods, partition.cpus) };
  for (const [type, count] of Object.entries(partition.gpus)) {
    const resource = gpuResources[vendorOf(type, settings)];
    amounts[resource] = (amounts[resource] ?? 0) + count;
  }
  const counts = Object.entries(amounts).map(([name, amount]) => [name, `${Math.floor(amount * factor)}`] as const);
  const mebibytes = partition.lacksMemory ? partition.usableHosts * ampleMebibytes : partition.mebibytes;
  return {
    ...Object.fromEntries(counts),
    memory: `${Math.floor(mebibytes * factor)}Mi`,
    ...settings.capacity,
  };
}

/** `extra` is in billionths. */
export function widened(capacity: ResourceList, extra: Record<string, bigint> = {}): ResourceList {
  const sums = Object.entries(capacity).map(([name, amount]) => {
    const more = extra[name];
    return [name, more ? formatQuantity(parseQuantity(`${amount}`) + more, "binary") : amount] as const;
  });
  return Object.fromEntries(sums);
}

/** `outage` is why Slurm cannot be asked. The figures are then the last that it gave. */
export function describePartition(
  name: string,
  partition: Partition & HostSystem,
  outage: string | undefined,
  settings: NodeSettings,
): NodeDescription {
  const { architecture, kernelVersion = "", slurmVersion } = partition;
  const closed = whyClosed(partition);
  const capacity = resourcesOf(partition, settings.overcommit, settings);
  const message = partition.isPrivate
    ? "Slurm keeps the state of its hosts private."
    : `${partition.usableHosts} of ${partition.hosts} hosts take jobs.`;
  const open = { reason: "PartitionOpen", message };
  return {
    name,
    capacity,
    allocatable: closed && { pods: "0" },
    labels: {
      ...(isLabelValue(partition.name) && { [partitionKey]: partition.name }),
      ...(partition.isDefault && { [defaultPartitionKey]: "true" }),
    },
    nodeInfo: {
      kernelVersion,
      osImage: "Linux",
      ...(architecture && { architecture: architectures[architecture] ?? architecture }),
      ...(slurmVersion && { containerRuntimeVersion: `slurm://${slurmVersion}` }),
    },
    conditions: [
      { type: takesJobsCondition, status: outage ? "Unknown" : closed ? "False" : "True", ...(closed ?? open) },
    ],
    // Pods on a node that is not Ready leave their Services, which is wrong for those of a partition that drains.
    notReady: outage ? { reason: "SlurmUnreachable", message: outage } : partition.isBusy ? undefined : closed,
  };
}
