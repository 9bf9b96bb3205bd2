/** What it takes to bring a pod to another recipe. Nothing that the API server would refuse is begun. */

import { valueAt, writableCopy } from "../../../exports/sdk.ts";
import { trigger } from "../api/keys.ts";
import { triggerOf } from "../api/marks.ts";
import type { PodDraft } from "../plan/draft.ts";
import type { Write } from "../plan/plan.ts";
import { canonicalText } from "../template/canonical.ts";
import { recipeOfPod, type Recipe } from "../template/recipe.ts";
import type { PodChange } from "../update/in-place-updater.ts";
import { methodFor } from "../update/policies.ts";
import { reportsSize, resizedIn, resizedPod, resizeRecordOf } from "../update/resize.ts";
import { claimObstacle, claimRefusal, replaceRefusal } from "./claims.ts";
import { creationVerdict, sourcesOf, usableRendering } from "./create.ts";
import type { SetPass } from "./set-pass.ts";
import { isSurge, type Remedy, type Slot } from "./slot.ts";

export const remakeAdvice = `To make it anew, add the label ${trigger.toDelete[0]}`;

const pending = Symbol("a dry run will tell");

function resizeObstacle(
  pass: SetPass,
  { stored }: PodDraft,
  change: PodChange,
  target: Recipe,
  pair: string,
): string | undefined | typeof pending {
  const names = pass.once(`resized ${pair}`, () => (pass.inPlace.resizes ? resizedIn(change) : []));
  if (names.length === 0) return undefined;
  const { refused } = resizeRecordOf(stored);
  if (refused?.recipe === target.key) return `its node did not resize it: ${refused.message}`;
  if (!reportsSize(stored, names)) return "only a container that runs can be resized";
  const verdict = pass.verdictOn(`resize ${pair}`, "Update", () => [
    { verb: "update", kind: "pods", object: resizedPod(stored, names, change.to) ?? stored, subresource: "resize" },
  ]);
  return verdict ? verdict.refusal && `it cannot be resized: ${verdict.refusal}` : pending;
}

function trialEdit(pass: SetPass, { stored }: PodDraft, change: PodChange): Write[] {
  const object = writableCopy(stored);
  pass.inPlace.edit(object, change);
  return [{ verb: "update", kind: "pods", object }];
}

/** Gives the reason if there is none. */
export function remedyFor(pass: SetPass, slot: Slot, pod: PodDraft, target: Recipe): Remedy | string {
  const own = recipeOfPod(pod.stored);
  const pair = `${own.key} ${target.key}`;
  const [from, to] = [pass.render(own), usableRendering(pass, target)];
  if (typeof to === "string") return to;
  const change = typeof from === "string" ? undefined : { from, to };
  let obstacle = change ? claimObstacle(pass, slot, change) : (from as string);
  if (change && !obstacle) {
    const podText = (side: keyof PodChange): string => canonicalText({ ...change[side], volumeClaimTemplates: [] });
    if (pass.once(`same ${pair}`, () => podText("from") === podText("to"))) return { method: "Relabel" };
    if (methodFor(pass.settings.policy, true) === "InPlace") {
      const found =
        pass.once(`obstacle ${pair}`, () => pass.inPlace.obstacle(change)) ??
        resizeObstacle(pass, pod, change, target, pair);
      if (found === pending) return { method: "Wait" };
      obstacle = found;
    }
  }
  const isAsked = Boolean(triggerOf(pod.stored, "toReplace"));
  let method = isAsked ? ("Replace" as const) : methodFor(pass.settings.policy, !obstacle);
  if (method === "Replace" && isSurge(slot)) method = "Recreate";
  if (method !== "InPlace" && !isAsked) {
    const refusal =
      method === "Replace" ? replaceRefusal(pass, slot) : claimRefusal(pass, slot, to.volumeClaimTemplates);
    if (refusal) return refusal;
  }
  if (!method) return `InPlaceOnly cannot update it: ${obstacle}. ${remakeAdvice}`;
  if (method === "InPlace" && change) {
    const verdict = pass.verdictOn(`edit ${pair}`, "Update", () => trialEdit(pass, pod, change));
    if (!verdict) return { method: "Wait" };
    return verdict.refusal ? `the API server refuses ${sourcesOf(target)}: ${verdict.refusal}` : { method, change };
  }
  const verdict = creationVerdict(pass, target, "Update");
  if (!verdict) return { method: "Wait" };
  const isNew = (path: string): boolean =>
    valueAt(from, path.split(/[.[\]]+/)) === undefined && valueAt(to, path.split(/[.[\]]+/)) !== undefined;
  const misspelt = change && verdict.unknownFields?.find(isNew);
  if (misspelt) return `the API server does not know ${misspelt} in ${sourcesOf(target)}`;
  return verdict.refusal ?? { method: method === "Replace" ? method : "Recreate" };
}
