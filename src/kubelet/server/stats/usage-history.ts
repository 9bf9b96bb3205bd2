import { allContainerStatuses } from "../../../kube/api/pods.ts";
import type { Pod } from "../../../kube/api/types.ts";
import type { NodeUsage, Usage } from "../../../sdk/provider.ts";
import { CpuCounter } from "./cpu-counter.ts";
import { checkUsage, totalOf, type Figures, type NodeStats, type PodStats } from "./figures.ts";

interface Run {
  /** Differs after each restart. */
  id: string;
  startTime: string | undefined;
}

interface PodHistory {
  containers: Map<string, { runId: string; counter: CpuCounter }>;
  /** The CPU time of runs that a restart has replaced. */
  replacedNanoseconds: number;
}

/** Turns one node's measurements into its figures. It keeps a counter for each container of the node's present pods. */
export class UsageHistory {
  #node = new CpuCounter();
  #pods = new Map<string, PodHistory>();

  /** `before` and `after` are the node's pods at the start and the end of the measurement. */
  add(
    usage: NodeUsage | undefined,
    before: readonly Pod[],
    after: readonly Pod[],
  ): Pick<NodeStats, "figures" | "pods"> {
    const earlier = new Map(before.map((pod) => [pod.metadata.uid, runsOf(pod)]));
    const kept = new Map<string, PodHistory>();
    const pods = after.flatMap((pod) => {
      const { uid } = pod.metadata;
      const history = this.#pods.get(uid) ?? { containers: new Map(), replacedNanoseconds: 0 };
      const stats = podStats(pod, history, (name, run) =>
        // Across a restart there is no telling which run was measured.
        earlier.get(uid)?.get(name)?.id === run.id ? checkUsage(usage?.pods?.[uid]?.[name]) : undefined,
      );
      if (history.containers.size > 0) kept.set(uid, history);
      return stats ?? [];
    });
    this.#pods = kept;
    return { figures: this.#nodeFigures(checkUsage(usage?.node)), pods };
  }

  #nodeFigures(usage: Usage | undefined): Figures | undefined {
    if (!usage) return undefined;
    // Nothing else shows that a backend's host has started again.
    if (usage.cpuNanoseconds < this.#node.nanoseconds) this.#node = new CpuCounter();
    return this.#node.add(usage);
  }
}

function runsOf(pod: Pod): Map<string, Run> {
  const runs = new Map<string, Run>();
  for (const { name, restartCount, state } of allContainerStatuses(pod)) {
    const startTime = state?.running?.startedAt;
    if (state?.running) runs.set(name, { id: `${restartCount} ${startTime}`, startTime });
  }
  return runs;
}

function podStats(
  pod: Pod,
  history: PodHistory,
  usageOf: (container: string, run: Run) => Usage | undefined,
): PodStats | undefined {
  const runs = runsOf(pod);
  const containers = [...runs].flatMap(([name, run]) => {
    const usage = usageOf(name, run);
    return usage ? [{ name, startTime: run.startTime, figures: counterOf(history, name, run).add(usage) }] : [];
  });
  if (containers.length === 0) return undefined;
  let cpuNanoseconds = history.replacedNanoseconds;
  for (const { counter } of history.containers.values()) cpuNanoseconds += counter.nanoseconds;
  const parts = containers.map(({ figures }) => figures);
  const { name, namespace, uid } = pod.metadata;
  return {
    podRef: { name, namespace, uid },
    startTime: pod.status?.startTime,
    figures: parts.length === runs.size ? totalOf(parts, cpuNanoseconds) : undefined,
    containers,
  };
}

function counterOf(history: PodHistory, name: string, run: Run): CpuCounter {
  const last = history.containers.get(name);
  if (last?.runId === run.id) return last.counter;
  history.replacedNanoseconds += last?.counter.nanoseconds ?? 0;
  const counter = new CpuCounter();
  history.containers.set(name, { runId: run.id, counter });
  return counter;
}
