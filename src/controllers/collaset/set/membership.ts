/** Running pods that join or leave a set. Their claims follow in a later plan. */

import { controllerOf, controllerReference, isControlledBy, type Pod, selects } from "../../../exports/kube.ts";
import { collaSets } from "../api/collaset-kind.ts";
import { label } from "../api/keys.ts";
import { hasLabel, isLive, triggerOf } from "../api/marks.ts";
import { disownDecorations } from "../decoration/owners.ts";
import { Operation, setOperation } from "../lifecycle/operations.ts";
import { PodDraft } from "../plan/draft.ts";
import { claimNamesOf } from "../template/claim-template.ts";
import { assignId } from "./ids.ts";
import type { SetPass } from "./set-pass.ts";
import { isSurge, type Slot } from "./slot.ts";

export function isToExclude({ set, settings }: SetPass, { stored, name }: PodDraft): boolean {
  if (settings.isSequence) return false;
  return hasLabel(stored, label.toExclude) || (set.spec.scaleStrategy?.podToExclude?.includes(name) ?? false);
}

/** The label has its claims follow it, so that its substitute does not mount them too. */
function release({ set }: SetPass, slot: Slot, pod: PodDraft, reason: string, message: string): void {
  pod.removeOwners(({ uid }) => uid === set.metadata.uid);
  disownDecorations(pod);
  pod.setLabel(label.orphaned, "true");
  new Operation(pod, setOperation).clear();
  [pod.phase, pod.event] = ["ScaleIn", { type: "Normal", reason, message }];
  [slot.pod, slot.isChangingHands] = [undefined, true];
}

/** A deletion or a replace goes before an exclusion. An extra pod is never replaced. */
export function releasePods(pass: SetPass): void {
  for (const slot of pass.slots.values()) {
    const { pod } = slot;
    if (!pod || slot.isChangingHands) continue;
    if (!selects(pass.set.spec.selector, pod.stored.metadata.labels)) {
      release(pass, slot, pod, "PodReleased", `Released pod ${pod.name}, which the selector no longer matches`);
    } else if (pass.settings.isSequence && hasLabel(pod.stored, label.toExclude)) {
      pass.warn(
        "ExcludeNotAllowed",
        `Pod ${pod.name} cannot be excluded: under PersistentSequence its name is the set's`,
      );
    } else if (isToExclude(pass, pod)) {
      const isBusy =
        slot.origin ??
        slot.successor ??
        triggerOf(pod.stored, "toDelete") ??
        ((!isSurge(slot) && triggerOf(pod.stored, "toReplace")) || undefined);
      if (isBusy !== undefined) {
        pass.warn("ExcludeNotAllowed", `Pod ${pod.name} cannot be excluded while it is being replaced or deleted`);
        continue;
      }
      release(pass, slot, pod, "PodExcluded", `Excluded pod ${pod.name}`);
      pod.setLabel(label.toExclude, undefined);
    }
  }
}

function obstacleToInclusion({ set, view }: SetPass, pod: Pod): string | undefined {
  const controller = controllerOf(pod);
  if (controller) return `${controller.kind} ${controller.name} controls it`;
  if (!isLive(pod)) return "it has ended, or is terminating";
  if (!selects(set.spec.selector, pod.metadata.labels)) return "the selector does not match it";
  if (hasLabel(pod, label.toExclude)) return `it has the label ${label.toExclude}`;
  const names = claimNamesOf(pod);
  const held = view.claims.find((claim) => names.includes(claim.metadata.name) && controllerOf(claim));
  return held && `its claim ${held.metadata.name} has a controller`;
}

export function includePods(pass: SetPass): void {
  const { set, view } = pass;
  for (const name of new Set(set.spec.scaleStrategy?.podToInclude)) {
    const stored = view.pods.find(({ metadata }) => metadata.name === name);
    if (stored && isControlledBy(stored, set)) continue;
    const obstacle = stored
      ? obstacleToInclusion(pass, stored)
      : `no pod of that name has the label ${label.control}=true`;
    if (!stored || obstacle) {
      pass.warn("IncludeNotAllowed", `Pod ${name} cannot be included: ${obstacle}`);
      continue;
    }
    const pod = new PodDraft(stored);
    pod.addOwner(controllerReference(collaSets, set));
    pod.setLabel(label.orphaned, undefined);
    [pod.phase, pod.event] = ["ScaleOut", { type: "Normal", reason: "PodIncluded", message: `Included pod ${name}` }];
    pass.pods.push(pod);
    assignId(pass, pod);
    pass.plan.needsCurrentSet = true;
  }
}
