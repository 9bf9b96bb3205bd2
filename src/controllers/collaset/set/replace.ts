/** Replaces a pod by one with another ID, which is in service before the first leaves. */

import { label, trigger } from "../api/keys.ts";
import { isAvailable, triggerOf } from "../api/marks.ts";
import { labelTime, setOperationOf } from "../lifecycle/operations.ts";
import type { PodDraft } from "../plan/draft.ts";
import { recipeOfPod } from "../template/recipe.ts";
import { takeIds } from "./ids.ts";
import type { SetPass } from "./set-pass.ts";
import { isBeingRemoved, type Slot } from "./slot.ts";

function setTrigger(pod: PodDraft, name: keyof typeof trigger, value: string | undefined): void {
  if (triggerOf(pod.value, name) === value) return;
  const [newer, older] = trigger[name];
  pod.setLabel(older, undefined);
  pod.setLabel(newer, value);
}

function markForDeletion({ now }: SetPass, pod: PodDraft): void {
  setTrigger(pod, "toDelete", triggerOf(pod.value, "toDelete") ?? labelTime(now));
}

/** An origin's labels follow the rollout, so a rollback cancels its replace. */
function syncTriggers({ now }: SetPass, { remedy, target }: Slot, pod: PodDraft, hasRoom: boolean): void {
  if (remedy?.method === "Wait") return;
  const since = triggerOf(pod.stored, "toReplace");
  if (remedy?.method === "Replace" && (since || hasRoom)) {
    setTrigger(pod, "toReplace", since || labelTime(now));
    setTrigger(pod, "replaceRevision", target?.revision);
  } else if (triggerOf(pod.stored, "replaceRevision") !== undefined) {
    setTrigger(pod, "toReplace", undefined);
    setTrigger(pod, "replaceRevision", undefined);
  }
}

/** Pairs the origins that ask for it, as far as `maxSurge` allows, and gives up the pairs that no longer do. */
export function pairOrigins(pass: SetPass, order: readonly Slot[]): void {
  const limit = pass.settings.maxSurge || Infinity;
  const halves = [...pass.slots.values()].filter(({ origin }) => origin).length;
  let room = limit - halves;
  let labelRoom =
    room - order.filter(({ pod, successor }) => pod && !successor && triggerOf(pod.stored, "toReplace")).length;
  for (const slot of order) {
    const { pod, successor } = slot;
    if (!pod || slot.isChangingHands || triggerOf(pod.value, "toDelete") !== undefined) continue;
    const wasAsked = Boolean(triggerOf(pod.stored, "toReplace"));
    if (
      successor?.pod &&
      !isBeingRemoved(successor) &&
      isAvailable(successor.pod.stored) &&
      triggerOf(successor.pod.stored, "toDelete") === undefined
    ) {
      markForDeletion(pass, pod);
      continue;
    }
    syncTriggers(pass, slot, pod, labelRoom > 0);
    const isAsked = Boolean(triggerOf(pod.value, "toReplace"));
    if (isAsked && !wasAsked) labelRoom--;
    if (successor) {
      if (!wasAsked) successor.data.ScaleIn = "true";
    } else if (isAsked && wasAsked && room > 0 && setOperationOf(pod.stored) !== "scale-in") {
      const [half] = takeIds(pass, 1, { PodJustCreate: "true", ReplaceOriginPodID: `${slot.id}` });
      if (half) [slot.successor, half.origin, slot.data.ReplaceNewPodID] = [half, slot, `${half.id}`];
      room--;
    } else if (isAsked ? wasAsked : slot.remedy?.method === "Replace") {
      pass.block(pod.name, { reason: "MaxSurge", message: "waits until maxSurge has room" });
    }
  }
}

/** Keeps the pairs' labels, and deletes the new pods that are outdated or not wanted. */
export function syncReplacementPairs(pass: SetPass): void {
  for (const slot of pass.slots.values()) {
    const { pod, origin, successor, target } = slot;
    if (!pod || slot.isChangingHands) continue;
    pod.setLabel(label.pairNewId, successor && `${successor.id}`);
    if (successor && !isBeingRemoved(successor) && triggerOf(pod.value, "toDelete") === undefined) {
      pass.block(pod.name, { reason: "Replacing", message: "waits for its new pod to be available" });
    }
    if (!origin) {
      pod.setLabel(label.pairOriginName, undefined);
      continue;
    }
    // An origin that is to go may still serve, and wait for a new pod that has failed since.
    const isAwaited = origin.pod && isAvailable(origin.pod.stored) && !isAvailable(pod.stored);
    const isWanted = !origin.pod || (triggerOf(origin.pod.value, "toDelete") !== undefined && !isAwaited);
    const isOutdated = !isWanted && target && target.key !== recipeOfPod(pod.stored).key;
    if (isBeingRemoved(slot) || isOutdated) markForDeletion(pass, pod);
  }
}
