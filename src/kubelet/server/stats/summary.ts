import { timestamp } from "../../../kube/api/time.ts";
import type { Figures, NodeStats } from "./figures.ts";

/** The body of /stats/summary: the kubelet's `Summary`, with CPU and memory alone. */
export function formatSummary(node: NodeStats): string {
  return JSON.stringify({
    node: { nodeName: node.name, startTime: node.startTime, ...cpuAndMemory(node.figures) },
    pods: node.pods.map((pod) => ({
      podRef: pod.podRef,
      startTime: pod.startTime ?? null,
      containers: pod.containers.map(({ name, startTime = null, figures }) => ({
        name,
        startTime,
        ...cpuAndMemory(figures),
      })),
      ...cpuAndMemory(pod.figures),
    })),
  });
}

function cpuAndMemory(figures: Figures | undefined): object {
  if (!figures) return {};
  const { nanoCores, cpuNanoseconds, availableBytes, workingSetBytes, rssBytes } = figures;
  const time = timestamp(figures.time);
  return {
    cpu: { time, usageNanoCores: nanoCores, usageCoreNanoSeconds: cpuNanoseconds },
    memory: { time, availableBytes, workingSetBytes, rssBytes },
  };
}
