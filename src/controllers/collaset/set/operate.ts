/** The set's own operations on a pod: update and scale-in, each within the lifecycle. */

import { annotation, label } from "../api/keys.ts";
import { triggerOf } from "../api/marks.ts";
import { disownDecorations } from "../decoration/owners.ts";
import { advance, serveDeletion } from "../lifecycle/advance.ts";
import { Operation, setOperation } from "../lifecycle/operations.ts";
import type { PodDraft } from "../plan/draft.ts";
import { recipeOfPod, type Recipe } from "../template/recipe.ts";
import { stamp } from "../template/render.ts";
import { resizeRecordOf } from "../update/resize.ts";
import { isResized } from "./resize-step.ts";
import type { SetPass } from "./set-pass.ts";
import type { Slot } from "./slot.ts";

/** Whether the pod is out of service, and has been for the delay. */
function isDue(pass: SetPass, pod: PodDraft, operation: Operation, delayMs: number): boolean {
  const since = operation.timeOf("operate");
  if (since === undefined || pod.isDeleted) return false;
  if (delayMs === 0 || pass.now >= since + delayMs) return true;
  pass.wakeAt(since + delayMs);
  pass.block(pod.name, { reason: "OperationDelay", message: `waits for operationDelaySeconds (${delayMs / 1000})` });
  return false;
}

function isMidUpdate({ stored }: PodDraft): boolean {
  const { annotations = {} } = stored.metadata;
  return annotation.lastPodStatus in annotations || resizeRecordOf(stored).containers.length > 0;
}

function scaleIn(pass: SetPass, slot: Slot, pod: PodDraft, operation: Operation): void {
  pod.phase = "ScaleIn";
  operation.begin("scale-in", true, pass.now);
  serveDeletion(pod, pass);
  if (isDue(pass, pod, operation, pass.settings.scaleDelayMs)) {
    pod.delete("ScaleIn", { type: "Normal", reason: "PodDeleted", message: `Scaled in pod ${pod.name}` });
  }
  if (pod.isDeleted) slot.data.ScaleIn = "true";
}

function relabel({ id }: Slot, pod: PodDraft, target: Recipe): void {
  stamp(pod.edit().metadata, target);
  pod.setLabel(label.instanceId, `${id}`);
  pod.setAnnotation(annotation.resize, undefined);
}

function finish(pass: SetPass, pod: PodDraft, operation: Operation): void {
  const awaited = pass.inPlace.waitingFor(pod.stored);
  if (awaited) return pass.block(pod.name, { reason: "Updating", message: `waits for ${awaited}` });
  pod.setAnnotation(annotation.lastPodStatus, undefined);
  if (recipeOfPod(pod.stored).revision === pass.updated) pod.setLabel(label.updateIncluded, undefined);
  operation.finish();
  advance(pod, pass);
}

function update(pass: SetPass, slot: Slot, pod: PodDraft, operation: Operation): void {
  const { remedy, target } = slot;
  const isChanged = remedy?.method === "InPlace" || remedy?.method === "Recreate";
  const delayMs = isChanged && !isMidUpdate(pod) ? pass.settings.updateDelayMs : 0;
  if (!isDue(pass, pod, operation, delayMs) || remedy?.method === "Wait") return;
  const message = `Updated pod ${pod.name} to ${target?.revision}`;
  if (remedy?.method === "Recreate") {
    slot.data.PodRecreateUpdate = "true";
    return pod.delete("Update", {
      type: "Normal",
      reason: "PodDeleted",
      message: `Deleted pod ${pod.name} to update it`,
    });
  }
  const change = remedy?.method === "InPlace" ? remedy.change : undefined;
  if (!isResized(pass, pod, change, target)) return;
  if (!change || !target) return finish(pass, pod, operation);
  const updater = pass.inPlace;
  updater.edit(pod.edit(), change);
  relabel(slot, pod, target);
  [pod.inPlace, pod.event] = [
    { updater, change },
    { type: "Normal", reason: "PodUpdated", message: `${message} in place` },
  ];
}

/** Begins what the pod needs, undoes what it no longer needs, and acts once it may. */
export function operate(pass: SetPass, slot: Slot, pod: PodDraft): void {
  const operation = new Operation(pod, setOperation);
  disownDecorations(pod);
  if (slot.isVictim) return scaleIn(pass, slot, pod, operation);
  const method = slot.remedy?.method;
  if (method === "Relabel" && slot.target && !isMidUpdate(pod)) {
    relabel(slot, pod, slot.target);
    if (slot.target.revision === pass.updated) pod.setLabel(label.updateIncluded, undefined);
  }
  const isWanted = (method === "InPlace" || method === "Recreate") && triggerOf(pod.value, "toDelete") === undefined;
  if (operation.type === "scale-in") {
    pod.setLabel(label.preparingToDelete, undefined);
    if (operation.has("operate") && isMidUpdate(pod)) operation.begin("update", false, pass.now);
    else operation.clear();
  }
  if (isWanted) {
    // One that must wait for a budget is not written to.
    const blocker = operation.type ? undefined : (pass.budget.blockerOf(pod) ?? pass.disruptions.blockerOf(pod.stored));
    if (blocker) pass.block(pod.name, blocker);
    else operation.begin("update", method === "Recreate", pass.now);
  } else if (operation.type === "update" && method !== "Wait" && !operation.has("operate")) operation.clear();
  serveDeletion(pod, pass);
  if (operation.type === "update") update(pass, slot, pod, operation);
}
