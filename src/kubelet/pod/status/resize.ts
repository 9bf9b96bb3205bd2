import { sameJson } from "../../../kube/api/equality.ts";
import { podCondition } from "../../../kube/api/pods.ts";
import type { ContainerStatus, Pod, PodCondition } from "../../../kube/api/types.ts";

/** The conditions about a resize, for a backend that reports none: it has not changed what a running container has. */
export function refusedResize(pod: Pod, statuses: readonly ContainerStatus[], now: string): PodCondition[] {
  const isBehind = pod.spec.containers.some(({ name, resources }) =>
    statuses.some((one) => one.name === name && one.state?.running && !sameJson(one.resources, resources)),
  );
  if (!isBehind) return [];
  const type = "PodResizePending";
  const message = "This node does not resize a running container.";
  const lastTransitionTime = podCondition(pod, type)?.lastTransitionTime ?? now;
  return [
    {
      type,
      status: "True",
      reason: "Infeasible",
      message,
      lastTransitionTime,
      observedGeneration: pod.metadata.generation,
    },
  ];
}
