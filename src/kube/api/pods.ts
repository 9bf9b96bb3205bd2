import { controllerOf } from "./owners.ts";
import type { Container, ContainerStatus, KubeObject, ObjectReference, Pod, PodCondition, PodSpec } from "./types.ts";

export function isTerminal(phase: string | undefined): boolean {
  return phase === "Succeeded" || phase === "Failed";
}

/** Asked of an init container. */
export function isSidecar({ restartPolicy }: Pick<Container, "restartPolicy">): boolean {
  return restartPolicy === "Always";
}

/** Whether a kubelet starts a container again after this exit code: by its own rules, its own policy, or else its pod's. */
export function restartsAfterExit(
  container: Pick<Container, "restartPolicy" | "restartPolicyRules"> | undefined,
  spec: Pick<PodSpec, "restartPolicy">,
  exitCode: number,
): boolean {
  const isMet = ({ exitCodes }: NonNullable<Container["restartPolicyRules"]>[number]): boolean =>
    exitCodes !== undefined && (exitCodes.values ?? []).includes(exitCode) === (exitCodes.operator === "In");
  const policy = container?.restartPolicy ?? spec.restartPolicy;
  return (
    Boolean(container?.restartPolicyRules?.some(isMet)) ||
    !(policy === "Never" || (policy === "OnFailure" && exitCode === 0))
  );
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

export function isAboutResize(conditionType: string): boolean {
  return conditionType === "PodResizePending" || conditionType === "PodResizeInProgress";
}

/** The conditions that the pod's readiness gates name. */
export function gateConditions({ spec, status }: Pod): PodCondition[] {
  return (spec.readinessGates ?? []).flatMap(
    ({ conditionType }) => status?.conditions?.find(({ type }) => type === conditionType) ?? [],
  );
}

export function allContainerStatuses({ status = {} }: Pod): ContainerStatus[] {
  const { initContainerStatuses = [], containerStatuses = [], ephemeralContainerStatuses = [] } = status;
  return [...initContainerStatuses, ...containerStatuses, ...ephemeralContainerStatuses];
}

/** Whether the container runs, or ever has. */
export function hasStarted({ state, lastState }: Pick<ContainerStatus, "state" | "lastState">): boolean {
  return Boolean(state?.running ?? state?.terminated ?? lastState?.terminated);
}

export function isDaemonSetPod(pod: KubeObject): boolean {
  return controllerOf(pod)?.kind === "DaemonSet";
}

export function podCondition({ status }: Pod, type: string): PodCondition | undefined {
  return status?.conditions?.find((condition) => condition.type === type);
}

/** The Ready condition that a kubelet gives for gates that are not all True. */
export function closedGates(pod: Pod): Pick<PodCondition, "status" | "reason" | "message"> | undefined {
  const problems = (pod.spec.readinessGates ?? []).flatMap(({ conditionType: gate }) => {
    const value = podCondition(pod, gate)?.status;
    if (value === undefined) return `corresponding condition of pod readiness gate "${gate}" does not exist.`;
    return value === "True" ? [] : `the status of pod readiness gate "${gate}" is not "True", but ${value}`;
  });
  return problems.length > 0
    ? { status: "False", reason: "ReadinessGatesNotReady", message: problems.join(", ") }
    : undefined;
}
