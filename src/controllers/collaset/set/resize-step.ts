import { annotation } from "../api/keys.ts";
import { setOperation, timeOfStep } from "../lifecycle/operations.ts";
import type { PodDraft } from "../plan/draft.ts";
import { recipeOfPod, type Recipe } from "../template/recipe.ts";
import type { PodChange } from "../update/in-place-updater.ts";
import {
  hasSizeOfSpec,
  resizeAnswer,
  resizedIn,
  resizedPod,
  resizeRecordOf,
  type ResizeRecord,
} from "../update/resize.ts";
import type { SetPass } from "./set-pass.ts";

const patienceMs = 60_000;

function record(pod: PodDraft, value: ResizeRecord): void {
  const isEmpty = value.containers.length === 0 && !value.refused;
  pod.setAnnotation(annotation.resize, isEmpty ? undefined : JSON.stringify(value));
}

/**
 * Takes the next step towards the size of `change`, and gives whether the pod has it. With no change, it returns to
 * the size of its own revision. It comes before the images, so that a node which refuses has restarted nothing.
 */
export function isResized(
  pass: SetPass,
  pod: PodDraft,
  change: PodChange | undefined,
  target: Recipe | undefined,
): boolean {
  const before = resizeRecordOf(pod.stored);
  const names = [...new Set([...before.containers, ...(change && pass.inPlace.resizes ? resizedIn(change) : [])])];
  if (names.length === 0) return true;
  if (names.length > before.containers.length) {
    record(pod, { ...before, containers: names });
    return false;
  }
  const to = change?.to ?? pass.render(recipeOfPod(pod.stored));
  pod.resized = typeof to === "string" ? undefined : resizedPod(pod.stored, names, to);
  if (change && target && (pod.resized || !hasSizeOfSpec(pod.stored, names))) {
    const answer = pod.resized ? undefined : resizeAnswer(pod.stored);
    const giveUpAt = (timeOfStep(pod.value, setOperation, "operate") ?? 0) + pass.settings.updateDelayMs + patienceMs;
    const message = answer?.message ?? `no answer within ${patienceMs / 1000} s`;
    if (answer?.isInfeasible || pass.now >= giveUpAt)
      record(pod, { ...before, refused: { recipe: target.key, message } });
    else pass.wakeAt(giveUpAt);
    pass.block(pod.name, {
      reason: "Resizing",
      message: `waits for its node to resize it${answer ? `: ${message}` : ""}`,
    });
    return false;
  }
  if (pod.resized) return false;
  record(pod, { ...before, containers: [] });
  return true;
}
