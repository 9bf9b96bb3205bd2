/** One pod of an OperationJob. Nothing is done to it until the job's stored status names its UID, so nothing is done twice. */

import { controllerOf, isControlledBy, type Pod, timestamp } from "../../../exports/kube.ts";
import type { DeepReadonly } from "../../../exports/sdk.ts";
import { defaultDeadlineSeconds } from "../api/job-kind.ts";
import { annotation, label, trigger } from "../api/keys.ts";
import { hasLabel, isAvailable, isLive, labelOf, triggerOf } from "../api/marks.ts";
import type { JobTarget, OperationJob, TargetDetail } from "../api/types.ts";
import { Operation, operationIds } from "../lifecycle/operations.ts";
import type { Pass } from "../pass.ts";
import type { PodDraft } from "../plan/draft.ts";
import { contextOf, podsOf } from "../plan/view.ts";
import { imageAwaited } from "../update/images.ts";
import { hasRestarted, restart, unrestartable } from "./restart.ts";

const jobPrefix = "farlet-job-";
/** The watch of pods may be behind that of jobs. */
const watchLagMs = 3000;

export interface Work {
  pass: Pass;
  job: OperationJob;
  target: DeepReadonly<JobTarget>;
  /** The live pod with the target's name. */
  pod: PodDraft | undefined;
}

/** The ID of its operations, and the value of its `to-replace` labels. */
export function markOf({ metadata }: OperationJob): string {
  return jobPrefix + metadata.uid;
}

export function isJobMark(text: string): boolean {
  return text.startsWith(jobPrefix);
}

function ended({ pass }: Work, detail: TargetDetail, reason?: string, message = ""): TargetDetail {
  const error = reason === undefined ? undefined : { reason, message };
  return { ...detail, progress: error ? "Failed" : "Succeeded", endTime: timestamp(pass.now), error };
}

function containersOf({ target }: Work, { spec }: Pod): readonly string[] {
  return target.containers?.length ? target.containers : spec.containers.map(({ name }) => name);
}

/** A new pod would also restart the containers that the target leaves out. */
function restartFailure(work: Work, detail: TargetDetail, pod: Pod): TargetDetail | undefined {
  const names = containersOf(work, pod);
  const unknown = names.find((name) => !pod.spec.containers.some((one) => one.name === name));
  if (unknown) return ended(work, detail, "ContainerNotFound", `the pod has no ${unknown} in spec.containers`);
  const stuck = work.target.containers?.length ? unrestartable(pod, names) : undefined;
  const advice = "Leave out containers to have the whole pod made anew";
  const message = `${stuck} cannot restart in place, since its node tells no digest of its image. ${advice}`;
  return stuck === undefined ? undefined : ended(work, detail, "CannotRestart", message);
}

function begin(work: Work, detail: TargetDetail): TargetDetail {
  const { pass, job, pod } = work;
  const { action } = job.spec ?? {};
  if (action !== "Restart" && action !== "Replace")
    return ended(work, detail, "UnknownAction", `the action is ${action}, and not Restart or Replace`);
  const set = pod && pass.view.sets.find((one) => isControlledBy(pod.stored, one));
  if (!pod || !set) {
    // Kuperator began it, and recorded only this.
    if (pass.view.pods.some((one) => one.metadata.name === detail.extraInfo?.NewPod)) return ended(work, detail);
    const dueAt = Date.parse(job.metadata.creationTimestamp ?? "") + watchLagMs;
    if (pass.now >= dueAt) return ended(work, detail, "PodNotFound", `no CollaSet has a live pod ${detail.name}`);
    pass.wakeAt(dueAt);
    return detail;
  }
  const failure = action === "Restart" ? restartFailure(work, detail, pod.stored) : undefined;
  const extraInfo = {
    PodUID: pod.stored.metadata.uid,
    CollaSet: controllerOf(pod.stored)?.name,
    InstanceID: labelOf(pod.stored, label.instanceId),
    ...(action === "Replace" && { OriginID: labelOf(pod.stored, label.instanceId) }),
  };
  return failure ?? { ...detail, progress: "Processing", startTime: timestamp(pass.now), extraInfo };
}

function proceedToRestart(work: Work, detail: TargetDetail, pod: PodDraft): TargetDetail {
  const { pass, job } = work;
  const { stored } = pod;
  const operation = new Operation(pod, markOf(job));
  const key = annotation.restartPrefix + markOf(job);
  const records = Object.keys(pod.value.metadata.annotations ?? {}).filter((one) =>
    one.startsWith(annotation.restartPrefix),
  );
  if (records.includes(key)) {
    if (hasRestarted(stored, key)) operation.finish();
    return isAvailable(stored) && !operationIds(stored).includes(operation.id) ? ended(work, detail) : detail;
  }
  operation.begin("restart", false, pass.now);
  const dueAt = (operation.timeOf("operate") ?? Infinity) + (job.spec?.operationDelaySeconds ?? 0) * 1000;
  if (pass.now < dueAt) pass.wakeAt(dueAt);
  // Two changes of an image at once could undo each other before the node sees either.
  const isChanging = imageAwaited(stored) !== undefined || records.some((other) => !hasRestarted(pod.value, other));
  if (pass.now < dueAt || isChanging) return detail;
  const failure = restartFailure(work, detail, stored);
  if (failure) return failure;
  const names = containersOf(work, stored);
  if (unrestartable(stored, names) === undefined) restart(pod, names, key);
  else pod.delete("Update");
  return detail;
}

function proceedToReplace({ job }: Work, pod: PodDraft): void {
  // The new pod of another replace must first take its origin's place.
  if (!triggerOf(pod.value, "toReplace") && !hasLabel(pod.stored, label.pairOriginName))
    pod.setLabel(trigger.toReplace[0], markOf(job));
}

/** Follows the ID that is to have the next pod. Once the target has gone, that pod decides. */
function followSuccessor(work: Work, detail: TargetDetail, origin: Pod | undefined): TargetDetail {
  const { view } = work.pass;
  const { CollaSet, PodUID, InstanceID: known } = detail.extraInfo ?? {};
  const id = origin ? (labelOf(origin, label.pairNewId) ?? labelOf(origin, label.instanceId)) : known;
  const set = view.sets.find(({ metadata }) => metadata.name === CollaSet);
  const successor = (set ? podsOf(view, set) : []).find(
    (pod) => isLive(pod) && labelOf(pod, label.instanceId) === id && pod.metadata.uid !== PodUID,
  );
  const next = { ...detail, extraInfo: { ...detail.extraInfo, InstanceID: id, NewPod: successor?.metadata.name } };
  if (origin) return next;
  if (successor && id === detail.extraInfo?.OriginID)
    return ended(
      work,
      next,
      "PodNotFound",
      `the pod went before its turn, and ${successor.metadata.name} has its ID and claims`,
    );
  if (successor) return isAvailable(successor) ? ended(work, next) : next;
  const isKept = set && contextOf(view, set)?.spec?.contexts?.some((entry) => `${entry.id}` === id);
  return isKept ? next : ended(work, next, "PodNotFound", "the pod has left its CollaSet, and none takes its place");
}

/** Takes the target's next step, and gives its status. */
export function advanceTarget(work: Work, detail: TargetDetail): TargetDetail {
  const { pass, job } = work;
  if (detail.progress === "Succeeded" || detail.progress === "Failed") return detail;
  const { PodUID, CollaSet } = detail.extraInfo ?? {};
  if (!PodUID) return begin(work, detail);

  const seconds = job.spec?.activeDeadlineSeconds ?? defaultDeadlineSeconds;
  // The stored time was rounded down.
  const deadline = Date.parse(detail.startTime ?? "") + 1000 + seconds * 1000;
  if (pass.now >= deadline) {
    const message = `not done after ${seconds} s; the condition Blocked of CollaSet ${CollaSet} says what pods wait for`;
    return ended(work, detail, "DeadlineExceeded", message);
  }
  if (deadline) pass.wakeAt(deadline);
  const stored = work.pod?.stored;
  const pod = stored?.metadata.uid === PodUID && controllerOf(stored)?.name === CollaSet ? work.pod : undefined;
  if (pod && job.spec?.action === "Restart") return proceedToRestart(work, detail, pod);
  if (pod) proceedToReplace(work, pod);
  return followSuccessor(work, detail, pod?.stored);
}
