/** A set's status: what was seen, what failed, and what each pod waits for. */

import { allContainerStatuses, formatSelector, type Pod, podCondition, timestamp } from "../../../exports/kube.ts";
import { grouped } from "../../../exports/sdk.ts";
import { label } from "../api/keys.ts";
import { hasLabel, isAvailable, isLive, isReady, isTerminating, labelOf } from "../api/marks.ts";
import type { CollaSet, Condition, ReplicaCounts } from "../api/types.ts";
import { setOperationOf } from "../lifecycle/operations.ts";
import { timed } from "../plan/conditions.ts";
import { first, sortedBy } from "../plan/order.ts";
import { type Problem, statusUpdate, type Write } from "../plan/plan.ts";
import type { SetPass } from "./set-pass.ts";

export function countsOf({ ownPods, updated }: SetPass, expectedUpdatedReplicas: number): ReplicaCounts {
  const live = ownPods.filter(isLive);
  const fresh = live.filter((pod) => labelOf(pod, label.revision) === updated);
  const isMarked = (pod: Pod): boolean => hasLabel(pod, label.available);
  return {
    replicas: live.length,
    scheduledReplicas: live.filter((pod) => podCondition(pod, "PodScheduled")?.status === "True").length,
    readyReplicas: live.filter(isReady).length,
    availableReplicas: live.filter(isMarked).length,
    updatedReplicas: fresh.length,
    updatedReadyReplicas: fresh.filter(isReady).length,
    updatedAvailableReplicas: fresh.filter(isMarked).length,
    expectedUpdatedReplicas,
    operatingReplicas: live.filter((pod) => setOperationOf(pod) !== undefined).length,
    terminatingReplicas: ownPods.filter(isTerminating).length,
  };
}

function isComplete(pass: SetPass): boolean {
  const slots = [...pass.slots.values()];
  return (
    slots.length === pass.settings.replicas &&
    pass.problems.length === 0 &&
    slots.every(({ pod, remedy }) => pod && !remedy && isAvailable(pod.stored) && !setOperationOf(pod.stored))
  );
}

/** Progress is a new spec, or a count that moves the right way. */
export function progressOf(pass: SetPass, counts: ReplicaCounts): Condition {
  const { metadata, spec, status = {} } = pass.set;
  const type = "Progressing";
  const before = status.conditions?.find((condition) => condition.type === type);
  const isSameSpec = status.observedGeneration === metadata.generation;
  if (spec.paused) return { type, status: "Unknown", reason: "Paused", message: "updates are paused" };
  const isIdle = pass.problems.length === 0 && ![...pass.slots.values()].some(({ remedy, origin }) => remedy ?? origin);
  // A pod that fails after a rollout is no part of it.
  if (isComplete(pass) || (isSameSpec && isIdle && before?.reason === "Complete"))
    return { type, status: "True", reason: "Complete" };

  const rises = (["updatedReplicas", "availableReplicas", "updatedAvailableReplicas"] as const).some(
    (name) => counts[name] > (status[name] ?? 0),
  );
  const isNearer =
    Math.abs(counts.replicas - pass.settings.replicas) < Math.abs((status.replicas ?? 0) - pass.settings.replicas);
  const lastUpdateTime = (isSameSpec && !rises && !isNearer && before?.lastUpdateTime) || timestamp(pass.now);
  // The stored time was rounded down.
  const deadline = Date.parse(lastUpdateTime) + 1000 + (spec.progressDeadlineSeconds ?? Infinity) * 1000;
  if (pass.now >= deadline) {
    const message = `no progress for ${spec.progressDeadlineSeconds} s`;
    return { type, status: "False", reason: "ProgressDeadlineExceeded", message, lastUpdateTime };
  }
  pass.wakeAt(deadline);
  return { type, status: "True", reason: "InProgress", lastUpdateTime };
}

/** What only waits for its turn says less than what holds the turn. */
const queuing = ["MaxUnavailable", "MaxSurge"];

function whyNotReady(pod: Pod): string {
  const cause = allContainerStatuses(pod)
    .map(({ state }) => state?.waiting?.reason)
    .find(Boolean);
  const scheduled = podCondition(pod, "PodScheduled");
  const reason =
    scheduled?.status === "False"
      ? scheduled.reason
      : (pod.status?.reason ?? cause ?? podCondition(pod, "Ready")?.reason);
  return `is not Ready${reason ? ` (${reason})` : ""}`;
}

function blockedOf(pass: SetPass): Condition {
  const { blockers } = pass;
  for (const { name, stored } of pass.pods) {
    if (!isReady(stored) && !setOperationOf(stored))
      pass.block(name, { reason: "NotReady", message: whyNotReady(stored) });
  }
  const sorted = sortedBy(
    [...blockers].sort(([a], [b]) => (a < b ? -1 : 1)),
    ([, { reason }]) => [
      first(reason.startsWith("Cannot")),
      first(!queuing.includes(reason)),
      first(reason !== "NotReady"),
      first(reason !== "Replacing"),
    ],
  );
  const lines = [...grouped(sorted, ([, { message }]) => [message])].slice(0, 10).map(([message, pods]) => {
    const more = pods.length > 3 ? ` and ${pods.length - 3} more` : "";
    return `${pods
      .slice(0, 3)
      .map(([name]) => name)
      .join(", ")}${more}: ${message}`;
  });
  const reason = sorted[0]?.[1].reason;
  return { type: "Blocked", status: reason ? "True" : "False", reason: reason ?? "Nothing", message: lines.join("; ") };
}

function availabilityOf(
  { settings: { replicas, maxUnavailable } }: SetPass,
  { availableReplicas }: ReplicaCounts,
): Condition {
  const isMet = availableReplicas >= replicas - (maxUnavailable < replicas ? maxUnavailable : 0);
  return {
    type: "Available",
    status: isMet ? "True" : "False",
    reason: `MinimumReplicas${isMet ? "Available" : "Unavailable"}`,
  };
}

function outcome(type: string, success: string, problem: Problem | undefined): Condition {
  if (!problem) return { type, status: "True", reason: success };
  return { type, status: "False", reason: `${problem.phase}Failed`, message: problem.message };
}

export function statusWrite(
  pass: SetPass,
  counts: ReplicaCounts,
  own: Condition,
  failures: readonly Problem[],
): Write | undefined {
  const { set, history, updated } = pass;
  const problems = [...pass.problems, ...failures];
  const conditions = [
    outcome(
      "Scale",
      "Scaled",
      problems.find(({ phase }) => phase !== "Update"),
    ),
    outcome(
      "Update",
      "Updated",
      problems.find(({ phase }) => phase === "Update"),
    ),
    own,
    availabilityOf(pass, counts),
    blockedOf(pass),
  ];
  const status: CollaSet["status"] = {
    ...counts,
    observedGeneration: set.metadata.generation,
    currentRevision:
      counts.updatedReadyReplicas >= pass.settings.replicas && counts.updatedReplicas === counts.replicas
        ? updated
        : pass.current,
    updatedRevision: updated,
    collisionCount: history.collisionCount,
    labelSelector: formatSelector(set.spec.selector),
    conditions: timed(conditions, set.status?.conditions, pass.now),
  };
  return statusUpdate("sets", set, status);
}

/** For a set that no plan can be made for. */
export function failedStatus(set: CollaSet, message: string, now: number): Write | undefined {
  const stored = set.status?.conditions ?? [];
  const failed = timed(
    [
      outcome("Update", "", { phase: "Update", message }),
      { type: "Blocked", status: "True", reason: "CannotPlan", message },
    ],
    stored,
    now,
  );
  const conditions = [...stored.filter(({ type }) => !["Update", "Progressing", "Blocked"].includes(type)), ...failed];
  return statusUpdate("sets", set, { ...set.status, observedGeneration: set.metadata.generation, conditions });
}
