import type { KubeClient } from "../../kube/client/client.ts";
import type { NodeRegistry } from "../../kubelet/node/node-registry.ts";
import type { NodeOwner } from "../../kubelet/node/virtual-node.ts";
import type { PodManager } from "../../kubelet/pod/pod-manager.ts";
import type { Replica } from "../../kubelet/replicas/replica.ts";

/** Filled in as farlet starts, since the monitoring port opens before the cluster has answered. */
export interface StartedParts {
  /** The `node` of each entry of the configuration. */
  entries: readonly string[];
  client: KubeClient;
  signal: AbortSignal;
  backends: Map<string, NodeOwner>;
  nodes?: NodeRegistry;
  pods?: PodManager;
  replica?: Replica;
  isReady?: boolean;
}

export function whyNotReady({ signal, client, replica, isReady }: StartedParts): string | undefined {
  if (signal.aborted) return "farlet is stopping";
  if (!client.reachable) return "the API server does not answer";
  for (const [entry, { standsAside, failure }] of replica?.readiness ?? []) {
    if (standsAside) return `this replica cannot serve ${entry}: ${failure}`;
  }
  return isReady ? undefined : "farlet is starting";
}
