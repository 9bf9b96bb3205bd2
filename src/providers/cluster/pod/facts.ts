/** What a remote pod says of the pod at home. */

import {
  allContainers,
  allContainerStatuses,
  type ContainerState,
  hasStarted,
  isAboutResize,
  isTerminal,
  type Pod,
  podCondition,
  type PodSpec,
  restartsAfterExit,
} from "../../../exports/kube.ts";
import type { Cause, ContainerFacts, PodFacts } from "../../../exports/sdk.ts";
import type { Remap } from "../remap.ts";
import { sourcesOf } from "./references.ts";
import { reservedName } from "./remote-pod.ts";
import { sentRecordOf } from "./updates.ts";

const lostEnd: ContainerState = {
  terminated: { exitCode: 137, reason: "ContainerStatusUnknown", message: "The remote pod was removed" },
};

/** Goes before the remote scheduler's words, whose nodes are not those at home. */
export const inRemote = "In the remote cluster: ";

export const lostCause: Cause = {
  reason: "WorkloadLost",
  message: "The remote pod was removed, and this pod may run only once.",
};

/** Puts the names from home into a text of the remote's. */
export function inHomeTerms(text: string, home: Pod, remote: Pod["metadata"]): string {
  const { namespace, uid } = home.metadata;
  // A namespace that was made in advance may be named by a common word.
  const qualified = new RegExp(`(?<![\\w.-])${remote.namespace}(?=/)|(?<=_)${remote.namespace}(?=\\()`, "g");
  const sources = text.includes("farlet-") ? sourcesOf(home.spec) : [];
  return sources
    .reduce((told, { name }) => told.replaceAll(reservedName(name, remote.namespace), name), text)
    .replaceAll(remote.uid, uid)
    .replaceAll(qualified, namespace);
}

function canFinish(spec: PodSpec): boolean {
  return spec.containers.every((container) => !restartsAfterExit(container, spec, 0));
}

/** The exit codes of those containers of `spec` that have ended in the remote pod, and are not started again. */
function endsForGood(remote: Pod, spec = remote.spec): number[] {
  return allContainerStatuses(remote).flatMap(({ name, state }) => {
    const container = [...(spec.initContainers ?? []), ...spec.containers].find((one) => one.name === name);
    const exitCode = state?.terminated?.exitCode;
    return container && exitCode !== undefined && !restartsAfterExit(container, spec, exitCode) ? exitCode : [];
  });
}

/** An end of the remote pod that does not follow from the ends of the containers that are known at home. */
function isUnexplainedEnd(remote: Pod, home: PodSpec): boolean {
  const { metadata, status = {} } = remote;
  if (!isTerminal(status.phase) || status.reason !== undefined) return status.phase === "Failed";
  if (metadata.deletionTimestamp) return false;
  return status.phase === "Failed" ? !endsForGood(remote, home).some(Boolean) : !canFinish(home);
}

/**
 * Somebody there is removing a pod that had not finished. Its containers' ends then say nothing of their work: one that
 * is told to stop may well exit with 0.
 */
export function isInterrupted(remote: Pod): boolean {
  const { metadata, spec, status } = remote;
  // The collector of pods fails one whose node has gone, just before it deletes it.
  const isCollected =
    status?.phase === "Failed" && podCondition(remote, "DisruptionTarget")?.reason === "DeletionByPodGC";
  if (isCollected && !endsForGood(remote).some(Boolean)) return true;
  if (!metadata.deletionTimestamp) return false;
  // A pod that had finished gets no grace period.
  return !canFinish(spec) || !isTerminal(status?.phase) || (metadata.deletionGracePeriodSeconds ?? 0) > 0;
}

/** The facts of a pod whose remote pod has gone, or is going. What had ended for good stays so. */
export function lostFacts(home: Pod, before: PodFacts): PodFacts {
  const isDebug = (name: string): boolean => home.spec.ephemeralContainers?.some((one) => one.name === name) ?? false;
  const containers = Object.entries(before.containers).map(([name, facts]): [string, ContainerFacts] => {
    if (!facts.state.running) return [name, facts];
    if (isDebug(name) || home.spec.restartPolicy === "Never") return [name, { ...facts, state: lostEnd }];
    return [name, { ...facts, state: { waiting: { reason: "ContainerCreating" } }, lastState: lostEnd }];
  });
  return { containers: Object.fromEntries(containers), podIPs: [] };
}

/** By container: what its count starts at in the next remote pod. */
export function restartsAfter({ containers }: PodFacts): Record<string, number> {
  const started = Object.entries(containers).filter(([, facts]) => hasStarted(facts));
  return Object.fromEntries(started.map(([name, { restartCount = 0 }]) => [name, restartCount + 1]));
}

/** `before` gives how each container ended in the remote pod before this one. */
export function remoteFacts(home: Pod, remote: Pod, before: PodFacts, toHome: Remap): PodFacts {
  const { status = {}, metadata } = remote;
  const told = (text = ""): string => inHomeTerms(text, home, metadata);
  const restarts = new Map(Object.entries(sentRecordOf(remote)?.restarts ?? {}));
  const statuses = new Map(allContainerStatuses(remote).map((one) => [one.name, one]));
  const earlier = new Map(Object.entries(before.containers));
  const readiness = podCondition(remote, "Ready");
  // The remote's controller says so of a pod whose node has failed, and leaves its containers as they were.
  const isOnDeadNode =
    readiness?.status === "False" &&
    readiness.reason !== "ReadinessGatesNotReady" &&
    podCondition(remote, "ContainersReady")?.status === "True";
  const unplaced = status.conditions?.find(({ type, reason }) => type === "PodScheduled" && reason === "Unschedulable");
  const unscheduled = unplaced && { reason: "Unschedulable", message: inRemote + told(unplaced.message) };
  // Containers that a webhook there has added are not shown.
  const containers = allContainers(home.spec).flatMap(({ name }): [string, ContainerFacts][] => {
    const [now, last, offset] = [statuses.get(name), earlier.get(name), restarts.get(name)];
    if (!now?.state || Object.keys(now.state).length === 0) {
      const state = last?.state.waiting && { waiting: unscheduled ?? { reason: "ContainerCreating" } };
      return last && offset ? [[name, { ...last, state: state ?? last.state }]] : [];
    }
    const { state, lastState, ready, started, image, imageID, containerID, resources } = now;
    const waiting = state.waiting?.message && { waiting: { ...state.waiting, message: told(state.waiting.message) } };
    const facts = {
      state: waiting || state,
      ready: ready && !isOnDeadNode,
      started,
      image,
      imageID,
      containerID,
      resources,
    };
    const ended = lastState?.terminated || !offset ? lastState : (last?.lastState ?? lostEnd);
    return [[name, { ...facts, lastState: ended, restartCount: (offset ?? 0) + now.restartCount }]];
  });
  const hasFailed = isUnexplainedEnd(remote, home.spec);
  return {
    containers: Object.fromEntries(containers),
    podIPs: (status.podIPs ?? []).flatMap(({ ip }) => (ip && toHome(ip)) ?? []),
    waiting: unscheduled,
    failure: hasFailed
      ? {
          reason: status.reason ?? "RemotePodFailed",
          message: told(status.message ?? `The remote pod has ended as ${status.phase}.`),
        }
      : undefined,
    resize: isTerminal(status.phase) ? [] : (status.conditions ?? []).filter(({ type }) => isAboutResize(type)),
  };
}
