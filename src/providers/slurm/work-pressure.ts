import type { Duplex } from "node:stream";
import { diskGauge, evictionGraceSeconds, EvictionManager, podFolder } from "../../exports/pods.ts";
import type { ProviderContext } from "../../exports/sdk.ts";
import type { JobServices } from "./job-pod.ts";
import type { JobPods } from "./job-pods.ts";
import type { SlurmOptions } from "./options.ts";
import type { PartitionNodes } from "./partition-nodes.ts";

/** All partitions share the work folder, and so its pressure. Memory is Slurm's to manage. */
export function workPressure(
  context: ProviderContext<SlurmOptions>,
  { work, runtime }: JobServices,
  pods: JobPods,
  nodes: PartitionNodes,
): EvictionManager {
  return new EvictionManager(context, {
    folder: work.path,
    observe: diskGauge(work.path),
    observeEveryMs: context.options.pollInterval,
    announce: (conditions) => nodes.setPressure(conditions),
    folderOf: ({ metadata, spec }) => podFolder(work.podFolder(spec.nodeName ?? "", metadata.uid)),
    async connect({ metadata }, signal): Promise<Duplex> {
      const supervisor = pods.get(metadata.uid)?.supervisor;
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
