import { ApiError, ignoreNotFound, isConflict, NetworkError } from "../../kube/api/errors.ts";
import { nodeCondition } from "../../kube/api/nodes.ts";
import { isDaemonSetPod, isTerminal } from "../../kube/api/pods.ts";
import * as resources from "../../kube/api/resources.ts";
import type { Pod } from "../../kube/api/types.ts";
import type { Cluster, Patience } from "./clusters.ts";
import { servedNode } from "./entry-hosts.ts";

export async function podsOn({ client }: Cluster, node: string, signal: AbortSignal): Promise<Pod[]> {
  return (await client.list(resources.pods, { fieldSelector: `spec.nodeName=${node}`, signal })).items;
}

/** Those that go with the node need no eviction. */
export function mustBeEvicted(pod: Pod): boolean {
  return !isDaemonSetPod(pod) && !isTerminal(pod.status?.phase);
}

/** Gives why the pod may not go yet, if so. */
async function evict(
  { client }: Cluster,
  { metadata }: Pod,
  byDeletion: boolean,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { namespace, name, uid } = metadata;
  const eviction = {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { namespace, name },
    deleteOptions: { preconditions: { uid } },
  };
  try {
    if (byDeletion) await client.delete(resources.pods, metadata, { uid, signal });
    // With more time the client would wait the 10 s that a refusal asks for, five times.
    else await client.create(resources.pods, eviction, { subresource: "eviction", signal, timeoutMs: 9000 });
    return undefined;
  } catch (error) {
    if (error instanceof NetworkError) return error.message;
    if (!(error instanceof ApiError) || error.code !== 429)
      return isConflict(error) ? undefined : ignoreNotFound(error);
    const cause = error.status.details?.causes?.[0]?.message ?? error.message;
    return `${namespace}/${name} may not be evicted yet (${cause}); --disable-eviction would delete it`;
  }
}

async function canEndPods(home: Cluster, name: string, signal: AbortSignal): Promise<boolean> {
  const node = await servedNode(home, name, signal);
  return node !== undefined && nodeCondition(node, "Ready")?.reason !== "RemoteUnreachable";
}

/** Without a farlet that reaches the remote no pod ends, so it then waits only until each is being deleted. */
export async function drain(
  home: Cluster,
  node: string,
  { disableEviction = false, remoteIsGone = false }: { disableEviction?: boolean; remoteIsGone?: boolean },
  patience: Patience,
): Promise<void> {
  const { signal } = patience;
  const cordon = { spec: { unschedulable: true } };
  await home.client.patch(resources.nodes, { name: node }, cordon, { type: "merge", signal }).catch(ignoreNotFound);
  // A pod that tolerates the cordon comes back at once, so only those that are there now count, as with kubectl.
  const present = new Set((await podsOn(home, node, signal)).map(({ metadata }) => metadata.uid));
  await patience.until("the drain", async () => {
    const pods = (await podsOn(home, node, signal)).filter(
      (pod) => present.has(pod.metadata.uid) && mustBeEvicted(pod),
    );
    const staying = pods.filter(({ metadata }) => !metadata.deletionTimestamp);
    const refusals = await Promise.all(staying.map((pod) => evict(home, pod, disableEviction, signal)));
    const isAwaited =
      staying.length > 0 || (pods.length > 0 && !remoteIsGone && (await canEndPods(home, node, signal)));
    return refusals.find(Boolean) ?? (isAwaited ? `pods left: ${pods.length}` : undefined);
  });
}
