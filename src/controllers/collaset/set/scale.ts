/** Brings the number of IDs to what the set asks for. */

import { trigger } from "../api/keys.ts";
import { isAvailable, triggerOf } from "../api/marks.ts";
import { labelTime, setOperationOf } from "../lifecycle/operations.ts";
import { deletionRank, first, sortedBy } from "../plan/order.ts";
import { takeIds } from "./ids.ts";
import { isToExclude } from "./membership.ts";
import type { SetPass } from "./set-pass.ts";
import { isBeingRemoved, isReplica, isSurge, liveSuccessor, type Slot } from "./slot.ts";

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
            ...deletionRank(pod),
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
    if (missing <= 0 || !isBeingRemoved(slot) || slot.origin || slot.successor || isSurge(slot)) continue;
    delete slot.data.ScaleIn;
    slot.data.PodJustCreate = "true";
    missing--;
  }
  takeIds(pass, missing, { PodJustCreate: "true" }, () => true);
  markNamed(pass);
  for (const { pod, isNamed, isVictim, origin } of all) {
    if (!pod || !isNamed || isVictim || origin || triggerOf(pod.value, "toDelete") !== undefined) continue;
    pod.setLabel(trigger.toDelete[0], labelTime(pass.now));
  }
}
