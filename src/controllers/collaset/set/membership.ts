/** Running pods that join or leave a set. Their claims follow in a later plan. */
import { selects } from "../../../kube/label-selector.ts";
import { controllerOf, controllerReference, isControlledBy } from "../../../kube/owners.ts";
import type { Pod } from "../../../kube/types.ts";
import { collaSets } from "../api/collaset-kind.ts";
import { podDecorations } from "../api/decoration-kind.ts";
import { label } from "../api/keys.ts";
import { hasLabel, isLive, triggerOf } from "../api/marks.ts";
import { Operation, setOperation } from "../lifecycle/operations.ts";
import { PodDraft } from "../plan/draft.ts";
import { claimNamesOf } from "../template/claim-template.ts";
import { house } from "./ids.ts";
import type { SetPass } from "./set-pass.ts";
import type { Slot } from "./slot.ts";

export function isToExclude({ set }: SetPass, { stored, name }: PodDraft): boolean {
  return hasLabel(stored, label.toExclude) || (set.spec.scaleStrategy?.podToExclude?.includes(name) ?? false);
}

/** A decoration must not stay its only owner, or the pod would be collected with it. */
function release({ set }: SetPass, slot: Slot, pod: PodDraft, reason: string, message: string): void {
  pod.removeOwners(({ uid, kind }) => uid === set.metadata.uid || kind === podDecorations.kind);
  new Operation(pod, setOperation).clear();
  [pod.phase, pod.event] = ["ScaleIn", { type: "Normal", reason, message }];
  [slot.pod, slot.isChangingHands] = [undefined, true];
}

/** A deletion or a replace goes before an exclusion. */
export function releasePods(pass: SetPass): void {
  for (const slot of pass.slots.values()) {
    const { pod } = slot;
    if (!pod || slot.isChangingHands) continue;
    if (!selects(pass.set.spec.selector, pod.stored.metadata.labels)) {
      release(pass, slot, pod, "PodReleased", `Released pod ${pod.name}, which the selector no longer matches`);
    } else if (isToExclude(pass, pod)) {
      const isBusy =
        slot.origin ??
        slot.successor ??
        triggerOf(pod.stored, "toDelete") ??
        (triggerOf(pod.stored, "toReplace") || undefined);
      if (isBusy !== undefined) {
        pass.warn("ExcludeNotAllowed", `Pod ${pod.name} cannot be excluded while it is being replaced or deleted`);
        continue;
      }
      release(pass, slot, pod, "PodExcluded", `Excluded pod ${pod.name}`);
      pod.setLabel(label.toExclude, undefined);
      pod.setLabel(label.orphaned, "true");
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
    house(pass, pod);
    pass.plan.needsCurrentSet = true;
  }
}
