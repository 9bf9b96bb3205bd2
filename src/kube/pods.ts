import type { Container, ObjectReference, Pod, PodSpec } from "./types.ts";

export function isTerminal(phase: string | undefined): boolean {
  return phase === "Succeeded" || phase === "Failed";
}

/** Asked of an init container. */
export function isSidecar({ restartPolicy }: Pick<Container, "restartPolicy">): boolean {
  return restartPolicy === "Always";
}

export function allContainers(spec: PodSpec): Container[] {
  return [...(spec.initContainers ?? []), ...spec.containers, ...(spec.ephemeralContainers ?? [])];
}

/** What an event names as its object: the pod, or one of its containers. */
export function podReference({ metadata: { namespace, name, uid }, spec }: Pod, container?: string): ObjectReference {
  const list = (["initContainers", "containers", "ephemeralContainers"] as const).find((key) =>
    spec[key]?.some((candidate) => candidate.name === container),
  );
  return { apiVersion: "v1", kind: "Pod", namespace, name, uid, fieldPath: list && `spec.${list}{${container}}` };
}

/** In the kubelet's words. */
export const deadlineExceeded = {
  reason: "DeadlineExceeded",
  message: "Pod was active on the node longer than the specified deadline",
};
