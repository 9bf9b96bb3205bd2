import { forwardPort, type KubeClient, type Pod, podLog, runCommand } from "../../exports/kube.ts";
import type { PodStreams } from "../../exports/sdk.ts";

/** Passes kubectl's streams through the remote API server, so they need no network between the clusters. */
export function relayedStreams(client: KubeClient, remoteOf: (home: Pod) => Pod | undefined): PodStreams {
  function target(home: Pod): Pod["metadata"] {
    const there = remoteOf(home);
    if (!there) throw new Error("the pod has no remote pod now");
    return there.metadata;
  }
  return {
    logs: (pod, container, options) => podLog(client, target(pod), container, options),
    exec: (pod, container, command, streams) => runCommand(client, target(pod), { container, command }, streams),
    async attach(pod, container, streams): Promise<void> {
      await runCommand(client, target(pod), { container }, streams);
    },
    portForward: (pod, port, signal) => forwardPort(client, target(pod), port, signal),
  };
}
