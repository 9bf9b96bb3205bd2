import { sleep, withDeadline } from "../../../async/time.ts";
import * as resources from "../../../kube/api/resources.ts";
import type { EndpointSlice, Pod } from "../../../kube/api/types.ts";
import type { KubeClient } from "../../../kube/client/client.ts";

const lookMs = 50;
/** For kube-proxy to hear of it and write its rules. */
const settleMs = 500;
const mostMs = 3000;

/** How a pod stands in the Services that have another pod to turn to. */
export function standingOf(uid: string, slices: readonly EndpointSlice[]): "ready" | "leaving" | "none" {
  const own = slices.flatMap(({ endpoints }) => {
    const all = endpoints ?? [];
    const hasOther = all.some(({ targetRef, conditions }) => targetRef?.uid !== uid && conditions?.ready);
    return hasOther ? all.filter(({ targetRef }) => targetRef?.uid === uid) : [];
  });
  if (own.some(({ conditions }) => conditions?.ready)) return "ready";
  return own.some(({ conditions }) => conditions?.serving) ? "leaving" : "none";
}

/**
 * Kubernetes stops a deleted pod and takes it out of its Services at the same moment, so a server that ends at once would
 * refuse calls. This waits for the Services, for at most a tenth of the grace period. Never rejects.
 */
export async function leaveServices(client: KubeClient, pod: Pod, signal: AbortSignal): Promise<void> {
  const { uid, namespace, labels, deletionGracePeriodSeconds = 0 } = pod.metadata;
  if (!labels || deletionGracePeriodSeconds === 0 || pod.status?.phase !== "Running") return;
  await withDeadline(Math.min(mostMs, 100 * deletionGracePeriodSeconds), signal, async (limited) => {
    const options = { namespace, labelSelector: "!service.kubernetes.io/headless", notOlderThan: "0", signal: limited };
    for (; !limited.aborted; await sleep(lookMs, limited)) {
      const standing = standingOf(uid, (await client.list(resources.endpointSlices, options)).items);
      if (standing !== "ready") return standing === "leaving" ? sleep(settleMs, limited) : undefined;
    }
  }).catch(() => {});
}
