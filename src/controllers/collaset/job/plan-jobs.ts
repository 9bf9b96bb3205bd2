/** The OperationJobs of a namespace. They ask for operations as any controller may, and each pod's set carries those out. */

import { timestamp } from "../../../exports/kube.ts";
import { defaultLifeSeconds } from "../api/job-kind.ts";
import { annotation, finalizer, trigger } from "../api/keys.ts";
import { isLive, isTerminating, labelOf } from "../api/marks.ts";
import type { OperationJob, Progress, TargetDetail } from "../api/types.ts";
import { Operation, operationIds } from "../lifecycle/operations.ts";
import type { Pass } from "../pass.ts";
import { Draft, type PodDraft } from "../plan/draft.ts";
import { statusUpdate, type Task, taskOf } from "../plan/plan.ts";
import { advanceTarget, isJobMark, markOf } from "./target.ts";

function statusOf(job: OperationJob, targetDetails: TargetDetail[], now: number): OperationJob["status"] {
  const count = (progress: Progress): number => targetDetails.filter((one) => one.progress === progress).length;
  const [totalPodCount, succeededPodCount, failedPodCount] = [
    targetDetails.length,
    count("Succeeded"),
    count("Failed"),
  ];
  const isOver = succeededPodCount + failedPodCount === totalPodCount;
  const outcome = failedPodCount > 0 ? "Failed" : "Succeeded";
  return {
    observedGeneration: job.metadata.generation,
    progress: isOver ? outcome : count("Pending") === totalPodCount ? "Pending" : "Processing",
    startTime: job.status?.startTime ?? timestamp(now),
    endTime: isOver ? (job.status?.endTime ?? timestamp(now)) : undefined,
    totalPodCount,
    succeededPodCount,
    failedPodCount,
    targetDetails,
  };
}

function planJob(pass: Pass, job: OperationJob, pods: ReadonlyMap<string, PodDraft>): Task[] {
  const { spec = {}, status = {} } = job;
  const draft = new Draft("jobs", job);
  if (isTerminating(job)) {
    // Kuperator may have left it.
    draft.setFinalizer(finalizer.protected, false);
    return draft.tasks();
  }
  if (status.endTime) {
    const expiry = Date.parse(status.endTime) + 1000 + (spec.TTLSecondsAfterFinished ?? defaultLifeSeconds) * 1000;
    if (pass.now >= expiry) draft.delete("Update");
    else pass.wakeAt(expiry);
    return draft.tasks();
  }
  const stored = new Map(status.targetDetails?.map((detail) => [detail.name, detail]));
  const details = (spec.targets ?? []).map((target, index) => {
    const detail = stored.get(target.name) ?? { name: target.name, progress: "Pending" };
    const isDue = index < (spec.partition ?? Infinity) || detail.progress !== "Pending";
    return isDue ? advanceTarget({ pass, job, target, pod: pods.get(target.name) }, detail) : detail;
  });
  const write = statusUpdate("jobs", job, statusOf(job, details, pass.now));
  return write ? [taskOf(write)] : [];
}

/** Withdraws what was asked by jobs that have gone, or are done with the pod. So a job needs no finalizer. */
function release(pod: PodDraft, active: ReadonlySet<string>): void {
  const { metadata } = pod.stored;
  const isOver = (mark: string): boolean => isJobMark(mark) && !active.has(`${mark} ${metadata.uid}`);
  pod.setFinalizer(finalizer.replaceProtected, false);
  if (!isLive(pod.stored)) return;
  for (const id of operationIds(pod.stored).filter(isOver)) new Operation(pod, id).finish();
  if (isOver(labelOf(pod.stored, trigger.toReplace[0]) ?? "")) pod.setLabel(trigger.toReplace[0], undefined);
  for (const key in metadata.annotations) {
    if (key.startsWith(annotation.restartPrefix) && isOver(key.slice(annotation.restartPrefix.length)))
      pod.setAnnotation(key, undefined);
  }
}

export function planJobs(pass: Pass, pods: readonly PodDraft[]): void {
  const { jobs } = pass.view;
  const active = jobs.flatMap((job) =>
    (isTerminating(job) ? [] : (job.status?.targetDetails ?? []))
      .filter(({ progress }) => progress === "Processing")
      .map(({ extraInfo }) => `${markOf(job)} ${extraInfo?.PodUID}`),
  );
  const marks = new Set(active);
  for (const pod of pods) release(pod, marks);
  const live = new Map(pods.filter(({ stored }) => isLive(stored)).map((pod) => [pod.name, pod]));
  for (const job of jobs) pass.plan.tasks.push(...planJob(pass, job, live));
}
