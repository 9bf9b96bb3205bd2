import type { KubeClient } from "../../kube/client/client.ts";
import type { NodeRegistry } from "../../kubelet/node/node-registry.ts";
import type { NodeOwner } from "../../kubelet/node/virtual-node.ts";
import type { PodManager } from "../../kubelet/pod/pod-manager.ts";
import type { Replica } from "../../kubelet/replicas/replica.ts";
import type { Observed } from "./observed.ts";

/** Filled in as farlet starts, since the monitoring port opens before the cluster has answered. */
export interface StartedParts {
  client: KubeClient;
  signal: AbortSignal;
  backends: Map<string, NodeOwner>;
  nodes?: NodeRegistry;
  pods?: PodManager;
  replica?: Replica;
  isReady?: boolean;
}

export function observe(parts: StartedParts, entries: readonly string[]): Observed {
  const { client, signal, backends } = parts;
  return {
    entries,
    whyNotReady(): string | undefined {
      if (signal.aborted) return "farlet is stopping";
      if (!client.reachable) return "the API server does not answer";
      for (const [entry, { standsAside, failure }] of parts.replica?.readiness ?? []) {
        if (standsAside) return `this replica cannot serve ${entry}: ${failure}`;
      }
      return parts.isReady ? undefined : "farlet is starting";
    },
    isReachable: () => client.reachable,
    backends: () =>
      [...backends.values()]
        .filter((owner) => !owner.signal.aborted)
        .map(({ config, failure }) => ({
          entry: config.node,
          provider: config.provider.type,
          isUp: failure === undefined,
        })),
    nodes: () =>
      (parts.nodes?.all() ?? []).map((node) => ({
        entry: node.config.node,
        state: node.holds() ? (node.isReady ? "ready" : "not_ready") : "elsewhere",
      })),
    pods: () =>
      (parts.pods?.all() ?? []).flatMap(({ pod, set, problem }) =>
        pod ? { entry: set.home.config.node, phase: pod.status?.phase ?? "Pending", problem: problem?.kind } : [],
      ),
    jobs: () => parts.replica?.jobs ?? new Map<string, boolean>(),
  };
}
