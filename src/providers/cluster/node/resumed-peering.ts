import { isDaemonSetPod, type Pod, resources, sameJson } from "../../../exports/kube.ts";
import type { ProviderContext } from "../../../exports/sdk.ts";
import { originOf } from "../keys.ts";
import type { ClusterOptions } from "../options.ts";
import { remoteNamespaceOf } from "../remote/namespace-names.ts";
import { recordedPeering, type Peering } from "./describe.ts";

export type Home = Pick<ProviderContext<ClusterOptions>, "client" | "clusterId" | "node" | "options" | "signal">;

/** What the Node records of earlier runs. Under another rule for its namespace, a pod would look lost and be sent again. */
export async function resumedPeering({ client, clusterId, node, options, signal }: Home): Promise<Peering> {
  const peering = recordedPeering(await client.find(resources.nodes, { name: node }, { signal }));
  const { remoteNamespaces, suffixedNamespaces = [] } = peering;
  if (remoteNamespaces === undefined) return peering;
  const before = { remoteNamespaces, suffixedNamespaces };
  if (sameJson(remoteNamespaces, options.remoteNamespaces) && sameJson(suffixedNamespaces, options.suffixedNamespaces))
    return peering;
  const { items } = await client.list(resources.pods, { fieldSelector: `spec.nodeName=${node}`, signal });
  const [was, is] = [before, options].map(
    (rule) => (pod: Pod) => remoteNamespaceOf(pod.metadata.namespace, rule, originOf(clusterId, node)),
  );
  const key = sameJson(remoteNamespaces, options.remoteNamespaces) ? "suffixedNamespaces" : "remoteNamespaces";
  // A namespace is suffixed because its pods wait for their own name.
  const counts = (pod: Pod): boolean =>
    !isDaemonSetPod(pod) && (key === "remoteNamespaces" || pod.status?.phase !== "Pending");
  const moved = items.find((pod) => was?.(pod) !== undefined && was(pod) !== is?.(pod) && counts(pod));
  if (!moved) return peering;
  throw new Error(
    `${key} has changed for ${moved.metadata.namespace}, which has pods on this node: put ${JSON.stringify(before[key])} back, and delete them first`,
  );
}
