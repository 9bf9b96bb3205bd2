/** Which pod is the cheaper to disturb. */

import { type Pod, podCondition } from "../../../exports/kube.ts";
import { obtain } from "../../../exports/sdk.ts";
import { isReady } from "../api/marks.ts";

/** Compared from the left. The lower goes first. */
export type Rank = readonly number[];

export function first(condition: unknown): number {
  return condition ? 0 : 1;
}

export function sortedBy<T>(items: readonly T[], rankOf: (item: T) => Rank): T[] {
  const compare = (a: Rank, b: Rank): number => {
    const at = a.findIndex((value, index) => value !== b[index]);
    return at < 0 ? 0 : (a[at] ?? 0) < (b[at] ?? 0) ? -1 : 1;
  };
  const ranked = items.map((item) => ({ item, rank: rankOf(item) }));
  return ranked.sort((a, b) => compare(a.rank, b.rank)).map(({ item }) => item);
}

/** No time at all counts as the latest. */
function laterFirst(time: string | undefined): number {
  return -(Date.parse(time ?? "") || Infinity);
}

const ranks = new WeakMap<Pod, Rank>();
const ofPlaceholder: Rank = [0, 0, 0, 0, 0, 0, 0];

/** Unscheduled, not Running, not Ready, the lower deletion cost, Ready for less long, more restarts, younger. */
export function deletionRank(pod: Pod | undefined): Rank {
  if (!pod) return ofPlaceholder;
  const { metadata, spec, status } = pod;
  return obtain(ranks, pod, () => [
    first(!spec.nodeName),
    ["Unknown", "Running"].indexOf(status?.phase ?? ""),
    first(!isReady(pod)),
    Number(metadata.annotations?.["controller.kubernetes.io/pod-deletion-cost"]) || 0,
    isReady(pod) ? laterFirst(podCondition(pod, "Ready")?.lastTransitionTime) : 0,
    -Math.max(0, ...(status?.containerStatuses ?? []).map(({ restartCount }) => restartCount)),
    laterFirst(metadata.creationTimestamp),
  ]);
}
