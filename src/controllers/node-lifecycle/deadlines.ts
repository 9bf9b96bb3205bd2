/** When pods must leave a node. Times are those of the API, in milliseconds since the epoch. */

import {
  isDaemonSetPod,
  isTerminal,
  type Node,
  nodeCondition,
  type Pod,
  podCondition,
  podsServingCondition,
  tolerates,
} from "../../exports/kube.ts";
import { isOutageTaint } from "./taints.ts";

/** The API cuts times to whole seconds, and no pod may go early. */
const roundingMs = 1000;

/** 0 for at once, `Infinity` for never, and `NaN` while a taint that matters has no `timeAdded`. */
export function evictionTime(pod: Pod, node: Node): number {
  if (pod.metadata.deletionTimestamp) return Infinity;
  const scheduled = podCondition(pod, "PodScheduled")?.lastTransitionTime;
  const cameAt = Date.parse(scheduled ?? pod.metadata.creationTimestamp ?? "") || 0;
  // A node that has recovered keeps its taint for a moment.
  const isSpared = isDaemonSetPod(pod) || nodeCondition(node, "Ready")?.status === "True";
  const times = (node.spec?.taints ?? []).map((taint) => {
    if (taint.effect !== "NoExecute" || (isOutageTaint(taint) && isSpared)) return Infinity;
    const toleration = pod.spec.tolerations?.find((candidate) => tolerates(candidate, taint));
    const seconds = toleration ? (toleration.tolerationSeconds ?? Infinity) : 0;
    if (seconds <= 0 || seconds === Infinity) return Math.max(0, seconds);
    return Math.max(Date.parse(taint.timeAdded ?? ""), cameAt) + seconds * 1000 + roundingMs;
  });
  return times.includes(0) ? 0 : Math.min(...times);
}

/** When a pod that is stuck Terminating may be deleted by force. `isProven` says that nothing runs on its node. */
export function forceTime(pod: Pod, node: Node, isProven: boolean, forceDeleteAfter = Infinity): number {
  const { deletionTimestamp } = pod.metadata;
  if (!deletionTimestamp || awaitsOnlyFinalizers(pod)) return Infinity;
  if (isProven) return 0;
  if (nodeCondition(node, podsServingCondition)?.status === "True" && nodeCondition(node, "Ready")?.status === "False")
    return Infinity;
  const downSince = Date.parse(nodeCondition(node, "Ready")?.lastTransitionTime ?? "") || 0;
  return Math.max(Date.parse(deletionTimestamp), downSince) + forceDeleteAfter + roundingMs;
}

export function awaitsOnlyFinalizers({ metadata, status }: Pod): boolean {
  return metadata.deletionGracePeriodSeconds === 0 && isTerminal(status?.phase);
}
