import { ignoreNotFound } from "../../kube/api/errors.ts";
import * as resources from "../../kube/api/resources.ts";
import { timestamp } from "../../kube/api/time.ts";
import type { KubeClient } from "../../kube/client/client.ts";

/**
 * For a node that is about to be deleted. Kubernetes collects its pods only a minute later, unless the node is back by
 * then, and would send them requests meanwhile. A conflict throws.
 */
export async function takePodsOutOfService(client: KubeClient, node: string, signal: AbortSignal): Promise<void> {
  const { items } = await client.list(resources.pods, { fieldSelector: `spec.nodeName=${node}`, signal });
  const unready = { status: "False", reason: "NodeNotReady", lastTransitionTime: timestamp(Date.now()) };
  const writes = items
    .filter(({ status }) => status?.containerStatuses?.some(({ ready }) => ready))
    .map(({ status: { conditions, containerStatuses, ...rest } = {}, ...pod }) => {
      const status = {
        ...rest,
        conditions: conditions?.map((one) => (/^(Containers)?Ready$/.test(one.type) ? { ...one, ...unready } : one)),
        containerStatuses: containerStatuses?.map((one) => ({ ...one, ready: false })),
      };
      return client.update(resources.pods, { ...pod, status }, { subresource: "status", signal }).catch(ignoreNotFound);
    });
  await Promise.all(writes);
}
