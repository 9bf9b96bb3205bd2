import { sameJson } from "../../../kube/api/equality.ts";
import { isSidecar, podCondition } from "../../../kube/api/pods.ts";
import type { ContainerStatus, Pod, PodCondition } from "../../../kube/api/types.ts";
import type { Cause, PodFacts } from "../../../sdk/provider.ts";

/** What became of a resize on a backend that `resizes`: the node had room, or `Deferred` or `Infeasible`. */
export type ResizeVerdict = "granted" | Cause;

const cannotResize = { reason: "Infeasible", message: "This node does not resize a running container." };

/** The conditions about a resize, for a backend that reports none. */
export function resizeConditions(
  pod: Pod,
  statuses: readonly ContainerStatus[],
  { facts, verdict, now }: { facts: PodFacts; verdict: ResizeVerdict | undefined; now: string },
): PodCondition[] {
  const behind = [...(pod.spec.initContainers ?? []).filter(isSidecar), ...pod.spec.containers].filter(
    ({ name, resources }) =>
      statuses.some((one) => one.name === name && one.state?.running && !sameJson(one.resources, resources)),
  );
  if (behind.length === 0) return [];
  // A container whose resources are not reported was started by what cannot change them.
  const outcome = (behind.every(({ name }) => facts.containers[name]?.resources) && verdict) || cannotResize;
  const type = outcome === "granted" ? "PodResizeInProgress" : "PodResizePending";
  const lastTransitionTime = podCondition(pod, type)?.lastTransitionTime ?? now;
  const cause = outcome === "granted" ? {} : outcome;
  return [{ type, status: "True", ...cause, lastTransitionTime, observedGeneration: pod.metadata.generation }];
}
