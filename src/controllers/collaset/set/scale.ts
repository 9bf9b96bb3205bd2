/** Brings the number of IDs to what the set asks for. */
import { isTerminal } from "../../../kube/pods.ts";
import { trigger } from "../api/keys.ts";
import { isAvailable, triggerOf } from "../api/marks.ts";
import { labelTime, operationIds, setOperation, setOperationOf, stepOf } from "../lifecycle/operations.ts";
import { dearness, first, sortedBy } from "../plan/order.ts";
import { taskOf } from "../plan/plan.ts";
import { deleteClaim } from "./claims.ts";
import { freeId, takeIds } from "./ids.ts";
import { isToExclude } from "./membership.ts";
import type { SetPass } from "./set-pass.ts";
import { isDoomed, isReplica, isSurge, liveSuccessor, type Slot } from "./slot.ts";

/** A Failed pod is kept this long from its creation, so that one which its node refuses is not made in a tight loop. */
const shortestLifeMs = 5000;

export function deleteEndedPods(pass: SetPass): void {
  for (const pod of pass.ownPods) {
    const { name, deletionTimestamp, creationTimestamp = "" } = pod.metadata;
    const phase = pod.status?.phase;
    if (deletionTimestamp || !isTerminal(phase)) continue;
    const dueAt = (Date.parse(creationTimestamp) || 0) + shortestLifeMs;
    const cause = [phase, pod.status?.reason, pod.status?.message].filter(Boolean).join(": ");
    const event = { type: "Warning", reason: "PodEnded", message: `Deleted pod ${name}, which was ${cause}` } as const;
    if (pass.now < dueAt) pass.wakeAt(dueAt);
    else pass.plan.tasks.push(taskOf({ verb: "delete", kind: "pods", object: pod }, "ScaleIn", event));
  }
}

/** Each name in `podToDelete` is acted on once, though under `PersistentSequence` the name comes back. */
function markNamed({ set, settings, slots }: SetPass): void {
  const names = new Set(set.spec.scaleStrategy?.podToDelete);
  for (const slot of slots.values()) {
    const { id, data, pod } = slot;
    const isListed = names.has(pod?.name ?? `${set.metadata.name}-${id}`);
    if (isListed && settings.isSequence) data.FarletNamed ??= pod?.stored.metadata.uid ?? "none";
    else delete data.FarletNamed;
    slot.isNamed = isListed && pod && (data.FarletNamed ?? pod.stored.metadata.uid) === pod.stored.metadata.uid;
  }
}

/** It takes a victim's seat and is not deleted: it is about to leave the set, or its replace must end first. */
function isWaiting(pass: SetPass, slot: Slot): boolean {
  if (slot.isChangingHands) return true;
  if (slot.isNamed) return false;
  const successor = liveSuccessor(slot);
  const isLeaving = (half?: Slot): boolean => Boolean(half?.isNamed || (half?.pod && isToExclude(pass, half.pod)));
  return (successor && !slot.pod) || isLeaving(slot) || isLeaving(successor);
}

export function chooseVictims(pass: SetPass, slots: Slot[], count: number): void {
  const chosen =
    count <= 0
      ? []
      : sortedBy(slots, (slot) => {
          const pod = (slot.pod ?? liveSuccessor(slot)?.pod)?.stored;
          return [
            first(slot.isNamed),
            first(isWaiting(pass, slot)),
            first(!pod),
            first(pod ? setOperationOf(pod) === "scale-in" : pass.claimsOf(slot.id).length === 0),
            ...dearness(pod),
            -slot.id,
          ];
        }).slice(0, count);
  for (const slot of chosen) slot.isVictim = !isWaiting(pass, slot);
  for (const slot of slots) {
    if (!slot.isVictim) delete slot.data.ScaleIn;
    else if (!slot.pod) slot.data.ScaleIn = "true";
    const successor = slot.isVictim ? slot.successor : undefined;
    if (successor && (successor.isNamed || !successor.pod || !isAvailable(successor.pod.stored)))
      successor.data.ScaleIn = "true";
  }
}

export function scale(pass: SetPass): void {
  const all = [...pass.slots.values()];
  markNamed(pass);
  const replicas = all.filter(isReplica);
  let missing = pass.settings.replicas - replicas.length;
  chooseVictims(pass, replicas, -missing);
  // An ID that a scale-in has not yet given up comes back, with the claims that were retained for it.
  for (const slot of all.sort((a, b) => a.id - b.id)) {
    if (missing <= 0 || !isDoomed(slot) || slot.origin || slot.successor || isSurge(slot)) continue;
    delete slot.data.ScaleIn;
    slot.data.PodJustCreate = "true";
    missing--;
  }
  takeIds(pass, missing, { PodJustCreate: "true" }, false);
  markNamed(pass);
  for (const { pod, isNamed, isVictim, origin } of all) {
    if (!pod || !isNamed || isVictim || origin || triggerOf(pod.value, "toDelete") !== undefined) continue;
    pod.setLabel(trigger.toDelete[0], labelTime(pass.now));
  }
}

/** Extra IDs last while there are pods to operate on, and until those are back in service. */
export function surge(pass: SetPass): void {
  const all = [...pass.slots.values()];
  const extra = all.filter((slot) => isSurge(slot) && !isDoomed(slot));
  const limit = pass.settings.maxSurge;
  if (limit === 0 && extra.length === 0) return;
  const replicas = all.filter((slot) => isReplica(slot) && !slot.isVictim);
  const due = replicas.filter((slot) => {
    const { pod, remedy } = slot;
    if (pod && triggerOf(pod.value, "toDelete") !== undefined) return !liveSuccessor(slot);
    if (pod && operationIds(pod.stored).some((id) => id !== setOperation && stepOf(pod.stored, id, "operating")))
      return true;
    return remedy && remedy.method !== "Relabel" && remedy.method !== "Replace" && pass.settings.policy !== "Replace";
  });
  const out = replicas.filter(({ pod }) => !pod || !isAvailable(pod.stored)).length;
  const wanted = Math.min(limit, Math.max(due.length, Math.min(extra.length, out)));
  chooseVictims(pass, extra, extra.length - wanted);
  const room = Math.min(wanted - extra.length, limit - all.filter(isSurge).length);
  takeIds(pass, room, { PodJustCreate: "true", FarletSurge: "true" }, true);
}

/** Frees the IDs whose pods have gone for good, once their claims are dealt with. */
export function reclaim(pass: SetPass): void {
  for (const slot of pass.slots.values()) {
    if (slot.pod || slot.isChangingHands) continue;
    const isReplaced = liveSuccessor(slot) !== undefined && slot.storedData?.ScaleIn === undefined;
    if (!isReplaced && !isDoomed(slot)) continue;
    const isRetained = pass.settings.retainsScaled && !isReplaced && !slot.origin && !isSurge(slot);
    const claims = isRetained ? [] : pass.claimsOf(slot.id).filter((claim) => pass.usersOf(claim).length === 0);
    for (const claim of claims) deleteClaim(claim);
    const isHeld = slot.leaving.some((pod) => pass.lingers(pod)) || (slot.successor && isDoomed(slot.successor));
    if (claims.length === 0 && !isHeld) freeId(pass, slot);
  }
}
