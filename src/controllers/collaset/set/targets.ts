/** Chooses the recipe that each ID should have, and records it before any pod changes. */

import { messageOf } from "../../../exports/sdk.ts";
import { label } from "../api/keys.ts";
import { hasLabel, isAvailable, isReady, triggerOf } from "../api/marks.ts";
import type { Decorations } from "../decoration/rollout.ts";
import { setOperation, setOperationOf, timeOfStep } from "../lifecycle/operations.ts";
import type { PodDraft } from "../plan/draft.ts";
import { deletionRank, first, sortedBy } from "../plan/order.ts";
import { isAbandoned } from "../template/history.ts";
import { recipe, recipeOfEntry, recipeOfPod, recordRecipe, undecorated, type Recipe } from "../template/recipe.ts";
import { claimRefusal } from "./claims.ts";
import { creationVerdict, usableRendering } from "./create.ts";
import { remedyFor } from "./remedy.ts";
import type { SetPass } from "./set-pass.ts";
import { isBeingRemoved, isFresh, isReplica, isSurge, type Slot } from "./slot.ts";

function ownRecipe({ pod, data }: Slot): Recipe {
  return pod ? recipeOfPod(pod.stored) : recipeOfEntry(data);
}

/** A pause lets these finish: they are out of service, or their successor is on its way. */
function isUnderway({ pod, successor }: Slot): boolean {
  if (!pod) return false;
  const isOut =
    setOperationOf(pod.stored) === "update" && timeOfStep(pod.stored, setOperation, "pre-checked") !== undefined;
  return isOut || (successor !== undefined && triggerOf(pod.stored, "replaceRevision") !== undefined);
}

/** In the order of their turn. A placeholder keeps its seat, so that a pod in mid-recreate pulls no other in. */
function inUpdateOrder(pass: SetPass, slots: Slot[], decorations: Decorations): Slot[] {
  if (slots.every((slot) => ownRecipe(slot).revision === pass.updated) && decorations.areNone) return slots;
  return sortedBy(slots, (slot) => {
    const pod = slot.pod?.stored;
    const own = ownRecipe(slot);
    const wanted = decorations.revisionsFor(pass.set, slot.id) ?? own.decorations;
    return [
      first(own.revision === pass.updated),
      first(isAbandoned(pass.history, pass.current, own.revision)),
      first(pod ? isUnderway(slot) : slot.data.PodRecreateUpdate),
      first(pod && setOperationOf(pod) === "update"),
      first(pod && triggerOf(pod, "replaceRevision")),
      first(!pod && isFresh(slot)),
      // The canary of the last template is that of the next.
      first(own.revision !== pass.current),
      first(pod),
      first(pod && !isReady(pod)),
      first(recipe(own.revision, wanted).key !== own.key),
      first(pod && !hasLabel(pod, label.available)),
      ...deletionRank(pod),
      -slot.id,
    ];
  });
}

/** A library's updater may throw, which must not stop the set from scaling. */
function safeRemedy(...args: Parameters<typeof remedyFor>): ReturnType<typeof remedyFor> {
  try {
    return remedyFor(...args);
  } catch (error) {
    return `the updater failed: ${messageOf(error)}`;
  }
}

function choosePodTarget(pass: SetPass, slot: Slot, pod: PodDraft, wanted: Recipe | undefined): void {
  const own = recipeOfPod(pod.stored);
  const remedy = !wanted
    ? { method: "Wait" as const }
    : wanted.key === own.key
      ? undefined
      : safeRemedy(pass, slot, pod, wanted);
  if (typeof remedy === "string") {
    pass.report("Update", remedy);
    pass.block(pod.name, { reason: "CannotUpdate", message: remedy });
  } else slot.remedy = remedy;
  if (slot.remedy?.method !== "Wait") slot.target = slot.remedy ? wanted : own;
}

/** Why a placeholder's pod of this revision would lose its ID's data. The new pod of a replace has none yet. */
function dataRefusal(pass: SetPass, slot: Slot, revision: string): string | undefined {
  const rendering = pass.render(recipe(revision, undecorated));
  if (typeof rendering === "string" || slot.origin) return undefined;
  return claimRefusal(pass, slot, rendering.volumeClaimTemplates);
}

/** The first recipe that keeps the ID's data, and that the API server accepts. A lost pod is not kept away by a bad template. */
function choosePlaceholderTarget(pass: SetPass, slot: Slot, choices: Recipe[]): void {
  let refusal: string | undefined;
  for (const choice of choices) {
    const loss = dataRefusal(pass, slot, choice.revision);
    const verdict = loss ? { refusal: loss } : creationVerdict(pass, choice, "ScaleOut");
    if (!verdict) return;
    if (!verdict.refusal) return void (slot.target = choice);
    refusal ??= verdict.refusal;
  }
  pass.report("ScaleOut", `${refusal}`);
  pass.block(`ID ${slot.id}`, { reason: "CannotCreate", message: `${refusal}` });
}

function chooseTarget(
  pass: SetPass,
  slot: Slot,
  decorations: Decorations,
  isSelected: boolean,
  isPaused: boolean,
): void {
  const { pod } = slot;
  const own = ownRecipe(slot);
  const isKnown = pass.hasRevision(own.revision);
  const movesOn = isSelected && (pod ?? !dataRefusal(pass, slot, pass.updated));
  const revision = movesOn ? pass.updated : isKnown || pod ? own.revision : pass.current;
  const keepsOwn = isKnown ? isPaused && !isFresh(slot) : pod && !isSelected;
  const assigned = keepsOwn ? own.decorations : decorations.revisionsFor(pass.set, slot.id);
  const wanted = assigned && recipe(revision, assigned);
  if (pod) return choosePodTarget(pass, slot, pod, wanted);
  if (slot.successor) return void (slot.target = isKnown ? own : undefined);
  // Decorations are chosen by the labels of the revision that is stored.
  if (!isKnown || (isFresh(slot) && revision !== own.revision))
    recordRecipe(slot.data, recipe(revision, own.decorations));
  if (!wanted) return;
  const newest = recipe(pass.updated, decorations.newestFor(pass.set, slot.id));
  const isUsable = typeof usableRendering(pass, own) !== "string";
  const choices = [wanted, isFresh(slot) || !isUsable ? newest : own];
  if (dataRefusal(pass, slot, revision)) choices.push(recipe(pass.current, wanted.decorations), newest);
  choosePlaceholderTarget(pass, slot, choices);
}

/** No pod has yet shown that the new template can start. */
function isTemplateUntried(pass: SetPass): boolean {
  const isProof = ({ stored }: PodDraft): boolean =>
    recipeOfPod(stored).revision === pass.updated && isAvailable(stored);
  return pass.once("unproven", () => pass.updated !== pass.current && !pass.pods.some(isProof));
}

/**
 * A pod that is lost or unavailable costs no budget, so a revision that cannot start would get each in turn, and keep
 * it. Gives those that are due and stay as they are, because as many as the budget allows are trying the revision.
 */
function sparedOf(
  pass: SetPass,
  order: readonly Slot[],
  isDue: (slot: Slot) => boolean,
  hasIt: (slot: Slot) => boolean,
): Slot[] {
  const isTrying = (slot: Slot): boolean => hasIt(slot) || (slot.pod ? isUnderway(slot) : isFresh(slot));
  const room = Math.max(1, pass.settings.maxUnavailable) - order.filter(isTrying).length;
  const out = order.filter((slot) => isDue(slot) && !isTrying(slot) && !(slot.pod && isAvailable(slot.pod.stored)));
  return out.slice(Math.max(0, room));
}

/** An entry names a decoration's revision before its pod has that, so only pods count as having it. */
function spareFromDecorations(pass: SetPass, order: readonly Slot[], decorations: Decorations): void {
  for (const { decoration, history } of decorations.rollouts) {
    const [name, updated] = [decoration.metadata.name, history.updated.metadata.name];
    const hasIt = (pod?: PodDraft): boolean =>
      pod !== undefined && recipeOfPod(pod.stored).decorations.get(name) === updated;
    if (
      updated === decoration.status?.currentRevision ||
      pass.pods.some((pod) => hasIt(pod) && isAvailable(pod.stored))
    )
      continue;
    const isDue = ({ id }: Slot): boolean => decorations.revisionsFor(pass.set, id)?.get(name) === updated;
    // One whose entry has it keeps its turn.
    const turns = sortedBy(order, (slot) => [first(ownRecipe(slot).decorations.get(name) === updated)]);
    for (const { id } of sparedOf(pass, turns, isDue, ({ pod }) => hasIt(pod)))
      decorations.holdBack(pass.set, id, name);
  }
}

/** Gives the slots in the order in which they are updated, and those that the rollout has chosen. */
export function chooseTargets(pass: SetPass, decorations: Decorations): { order: Slot[]; selected: Set<Slot> } {
  const { replicas, partition, isByLabel } = pass.settings;
  const order = inUpdateOrder(
    pass,
    [...pass.slots.values()].filter((slot) => isReplica(slot) && !slot.isVictim),
    decorations,
  );
  const selected = new Set(
    isByLabel
      ? order.filter(({ pod }) => pod && hasLabel(pod.stored, label.updateIncluded))
      : order.slice(0, Math.max(0, replicas - partition)),
  );
  for (const slot of order) if (isAbandoned(pass.history, pass.current, ownRecipe(slot).revision)) selected.add(slot);
  const isUpdated = (slot: Slot): boolean => ownRecipe(slot).revision === pass.updated;
  const spared = new Set(isTemplateUntried(pass) ? sparedOf(pass, order, (slot) => selected.has(slot), isUpdated) : []);
  spareFromDecorations(pass, order, decorations);
  for (const slot of order) {
    const isPaused = pass.set.spec.paused === true && !isUnderway(slot);
    const isDue = selected.has(slot) && !isPaused && !spared.has(slot);
    if (!slot.isChangingHands) chooseTarget(pass, slot, decorations, isDue, isPaused);
  }
  return { order, selected };
}

/** A new half is built as its origin should be, and an extra pod as one that it stands in for. */
export function chooseFollowers(pass: SetPass, order: Slot[]): void {
  const model = order.find(({ remedy }) => remedy && remedy.method !== "Wait") ?? order.find(({ target }) => target);
  for (const slot of pass.slots.values()) {
    if ((!slot.origin && !isSurge(slot)) || isBeingRemoved(slot) || slot.isVictim || slot.isChangingHands) continue;
    const { pod, origin } = slot;
    let wanted = (origin ?? model)?.target;
    if (wanted && typeof pass.render(wanted) === "string") wanted = recipe(pass.current, undecorated);
    if (!pod) {
      if (wanted) choosePlaceholderTarget(pass, slot, [wanted]);
    } else if (origin) slot.target = wanted;
    // One that serves has done its job, and one that does not may need the next template to do so.
    else
      choosePodTarget(
        pass,
        slot,
        pod,
        model?.remedy && !hasLabel(pod.stored, label.available) ? wanted : recipeOfPod(pod.stored),
      );
  }
}

/** A pod that waits for its turn at an unproven template keeps its revision on record, to come back on if it is lost. */
export function recordTargets(pass: SetPass): void {
  for (const slot of pass.slots.values()) {
    const { data, pod, target } = slot;
    if (!target?.revision) continue;
    const isWaiting = pod && isReplica(slot) && isTemplateUntried(pass) && !isUnderway(slot);
    recordRecipe(data, isWaiting ? recipe(ownRecipe(slot).revision || target.revision, target.decorations) : target);
  }
}
