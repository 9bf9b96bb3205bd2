import { closedGates, hasStarted, isAboutResize, isSidecar, isTerminal, podCondition } from "../../../kube/api/pods.ts";
import type { ContainerStatus, Pod, PodCondition, PodSpec } from "../../../kube/api/types.ts";
import type { Cause } from "../../../sdk/provider.ts";
import { type Phase, type Statuses } from "./phase.ts";

type Verdict = Pick<PodCondition, "status" | "reason" | "message">;

/** What the state of its node does to a pod's Ready condition: nothing, it may only stay True, or it is False. */
export type PodReadiness = "free" | "kept" | "denied";

export interface ConditionInputs {
  phase: Phase;
  statuses: Statuses;
  /** The backend has taken the pod. */
  placed: boolean;
  readiness: PodReadiness;
  /** Replaces the pod's conditions about a resize, if it is given. */
  resize?: readonly PodCondition[];
  disruption?: Cause;
  now: string;
}

const met: Verdict = { status: "True" };

function unmet(reason: string, adjective: string, containers: ContainerStatus[]): Verdict {
  if (containers.length === 0) return met;
  const names = containers.map(({ name }) => name).join(" ");
  return { status: "False", reason, message: `containers with ${adjective} status: [${names}]` };
}

/** The init containers that the others still wait for. */
function incompleteInit(spec: PodSpec, init: ContainerStatus[]): ContainerStatus[] {
  return init.filter(
    (status, index) => !(isSidecar(spec.initContainers?.[index] ?? {}) ? status.started : status.ready),
  );
}

function initialized({ spec }: Pod, { phase, statuses }: ConditionInputs): Verdict {
  if (phase === "Succeeded") return { status: "True", reason: "PodCompleted" };
  if (statuses.regular.some(hasStarted)) return met;
  return unmet("ContainersNotInitialized", "incomplete", incompleteInit(spec, statuses.init));
}

function containersReady({ spec }: Pod, { phase, statuses }: ConditionInputs): Verdict {
  if (isTerminal(phase)) return { status: "False", reason: phase === "Succeeded" ? "PodCompleted" : "PodFailed" };
  const sidecars = statuses.init.filter((_, index) => isSidecar(spec.initContainers?.[index] ?? {}));
  const unready = [...sidecars, ...statuses.regular].filter((status) => !status.ready);
  return unmet("ContainersNotReady", "unready", unready);
}

function ready(pod: Pod, readiness: PodReadiness): Verdict {
  const closed = closedGates(pod);
  if (closed) return closed;
  // The control plane takes a failing node's pods out of service; that is undone only once the node has recovered.
  const isOut = readiness === "denied" || (readiness === "kept" && podCondition(pod, "Ready")?.status !== "True");
  return isOut ? { status: "False", reason: "NodeNotReady" } : met;
}

/** Other writers' conditions as they are, then the kubelet's. A transition time changes only with its status. */
export function podConditions(pod: Pod, inputs: ConditionInputs): PodCondition[] {
  const containers = containersReady(pod, inputs);
  const verdicts: Record<string, Verdict> = {
    PodReadyToStartContainers: { status: inputs.placed && !isTerminal(inputs.phase) ? "True" : "False" },
    Initialized: initialized(pod, inputs),
    Ready: containers === met ? ready(pod, inputs.readiness) : containers,
    ContainersReady: containers,
    PodScheduled: met,
    ...(inputs.disruption && {
      DisruptionTarget: { ...met, reason: inputs.disruption.reason, message: inputs.disruption.message },
    }),
  };
  const stored = pod.status?.conditions ?? [];
  const ours = Object.entries(verdicts).map(([type, verdict]): PodCondition => {
    const before = stored.find((condition) => condition.type === type && condition.status === verdict.status);
    const lastTransitionTime = before?.lastTransitionTime ?? inputs.now;
    return { type, ...verdict, lastTransitionTime, observedGeneration: pod.metadata.generation };
  });
  const isOurs = (type: string): boolean => Object.hasOwn(verdicts, type) || (!!inputs.resize && isAboutResize(type));
  return [...stored.filter(({ type }) => !isOurs(type)), ...(inputs.resize ?? []), ...ours];
}
