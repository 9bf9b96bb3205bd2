import type { Duplex } from "node:stream";
import { diskGauge, evictionGraceSeconds, EvictionManager, podFolder } from "../../exports/pods.ts";
import type { ProviderContext } from "../../exports/sdk.ts";
import type { Allocations } from "./allocations.ts";
import type { JobServices } from "./member-pod.ts";
import type { SlurmOptions } from "./options.ts";
import type { PartitionNodes } from "./partition-nodes.ts";

/** All partitions share the work folder, and so its pressure. Memory is Slurm's to manage. */
export function workPressure(
  context: ProviderContext<SlurmOptions>,
  { site, work, runtime }: JobServices,
  allocations: Allocations,
  nodes: PartitionNodes,
): EvictionManager {
  return new EvictionManager(context, {
    site,
    folder: work.path,
    observe: diskGauge(site, work.path),
    observeEveryMs: context.options.pollInterval,
    announce: (conditions) => nodes.setPressure(conditions),
    folderOf: ({ metadata, spec }) => podFolder(work.podFolder(spec.nodeName ?? "", metadata.uid)),
    async connect({ metadata }, signal): Promise<Duplex> {
      const supervisor = allocations.pod(metadata.uid)?.supervisor;
      if (!supervisor) throw new Error("the pod has no job");
      return supervisor.connect(signal).catch(async (error: unknown) => {
        // A job behind a firewall still follows its folder.
        await supervisor.client.requestStop(evictionGraceSeconds);
        throw error;
      });
    },
    removeUnusedImages: () => runtime.removeUnusedImages?.(),
  });
}
