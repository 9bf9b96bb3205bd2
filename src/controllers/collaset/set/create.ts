/** Makes the pods of placeholders, and their claims. Only what the stored entry says is made. */

import { isLabelValue, type Pod, sameJson } from "../../../exports/kube.ts";
import { shortHash } from "../../../exports/sdk.ts";
import { annotation, label } from "../api/keys.ts";
import { awaitingPostCheck, labelTime } from "../lifecycle/operations.ts";
import { Draft } from "../plan/draft.ts";
import type { Phase, Verdict, Write } from "../plan/plan.ts";
import { claimNamesOf, claimOf, nameOf } from "../template/claim-template.ts";
import type { Recipe } from "../template/recipe.ts";
import { isSelected, podOf, stamp, type Identity, type Rendering } from "../template/render.ts";
import { syncRetentionOwner } from "./claim-owners.ts";
import { stateOf, usableClaim } from "./claims.ts";
import type { SetPass } from "./set-pass.ts";
import { isBeingRemoved, isSurge, type Slot } from "./slot.ts";

/** Those of Kubernetes's own generated names, which spell no words. */
const letters = "bcdfghjklmnpqrstvwxz2456789";

/** Gives the reason if the set could not keep such a pod. */
export function usableRendering(pass: SetPass, recipe: Recipe): Rendering | string {
  const rendering = pass.render(recipe);
  if (typeof rendering === "string" || isSelected(pass.set, rendering)) return rendering;
  return "the selector would not match the pod's labels";
}

export function sourcesOf({ decorations }: Recipe): string {
  return decorations.size > 0
    ? `the template with the decorations ${[...decorations.keys()].join(", ")}`
    : "the template";
}

function podName({ set, settings }: SetPass, id: number, suffix: string): string {
  const { name } = set.metadata;
  return settings.isSequence ? `${name}-${id}` : `${name.slice(0, 57).replace(/\.$/, "")}-${suffix}`;
}

function creation(
  pass: SetPass,
  recipe: Recipe,
  rendering: Rendering,
  id: number,
  suffix: string,
  slot?: Slot,
): Write[] {
  const writes: Write[] = [];
  const claims = new Map<string, string>();
  const usable = rendering.volumeClaimTemplates.map((template) => slot && usableClaim(pass, slot, template));
  const leavesOne = slot && pass.claimsOf(id).some((one) => stateOf(one) === undefined && !usable.includes(one));
  for (const [index, template] of rendering.volumeClaimTemplates.entries()) {
    let claim = usable[index];
    if (!claim) {
      syncRetentionOwner(pass, (claim = new Draft("claims", claimOf(pass.set, template, id, suffix))));
      if (leavesOne) claim.setAnnotation(annotation.claimState, "trial");
      writes.push({ verb: "create", kind: "claims", object: claim.value });
    }
    claims.set(nameOf(template), claim.name);
  }
  const origin = slot?.origin?.pod?.name;
  const labels: Identity["labels"] = {
    [slot?.data.PodJustCreate ? label.creating : label.completing]: labelTime(pass.now),
    ...(origin !== undefined && isLabelValue(origin) && { [label.pairOriginName]: origin }),
  };
  const name = podName(pass, id, suffix);
  const pod = podOf(pass.set, rendering, {
    id,
    name,
    hostname: pass.settings.isSequence ? name : undefined,
    labels,
    claims,
  });
  stamp(pod.metadata, recipe);
  const isUpdate =
    slot && (slot.data.PodRecreateUpdate ?? slot.origin ?? (isSurge(slot) || recipe.revision !== pass.current));
  if (isUpdate && (pass.rules.hasWebhook(pod, "PostCheck") || pass.rules.blockerOf(pod, "PostCheck")))
    pod.metadata.labels = { ...pod.metadata.labels, ...awaitingPostCheck(pass.now) };
  return [
    ...writes,
    { verb: "create", kind: "pods", object: pod, inherited: usable.flatMap((one) => one?.name ?? []) },
  ];
}

/** Whether the API server would take such a pod and its claims. Undefined until it has been asked. */
export function creationVerdict(pass: SetPass, recipe: Recipe, phase: Phase): Verdict | undefined {
  const rendering = usableRendering(pass, recipe);
  if (typeof rendering === "string") return { refusal: rendering, at: pass.now };
  return pass.once(`verdict ${recipe.key}`, () => {
    const verdict = pass.verdictOn(`create ${recipe.key}`, phase, () => creation(pass, recipe, rendering, 0, "trial"));
    const unknown = verdict?.unknownFields?.join(", ");
    if (unknown) pass.warn("FieldIgnored", `The API server does not know ${unknown} in ${sourcesOf(recipe)}`);
    return verdict?.refusal
      ? { ...verdict, refusal: `the API server refuses ${sourcesOf(recipe)}: ${verdict.refusal}` }
      : verdict;
  });
}

function newSuffix(pass: SetPass, { id }: Slot): string {
  const used = pass.once("suffixes", () => {
    const pending = Array.from(pass.slots.values(), ({ data }) => data.FarletSuffix);
    return new Set([...pending, ...pass.view.pods.map(({ metadata }) => metadata.name.slice(-5))]);
  });
  for (let attempt = 0; ; attempt++) {
    const bytes = Buffer.from(shortHash(`${pass.set.metadata.uid} ${id} ${pass.now} ${attempt}`, 10), "hex");
    const suffix = Array.from(bytes, (byte) => letters[byte % letters.length]).join("");
    if (used.has(suffix)) continue;
    used.add(suffix);
    return suffix;
  }
}

function isNameTaken(pass: SetPass, name: string): boolean {
  return pass.once("names", () => new Set(pass.view.pods.map(({ metadata }) => metadata.name))).has(name);
}

/** A pod that is still stored may still run, however long ago it was deleted: its node may only be out of reach. */
function isClaimHeld(pass: SetPass, { id }: Slot, pod: Pod): boolean {
  const names = claimNamesOf(pod);
  const claim = pass.claimsOf(id).find((one) => names.includes(one.name) && pass.holdersOf(one).length > 0);
  if (!claim) return false;
  for (const { metadata } of pass.holdersOf(claim))
    pass.block(metadata.name, {
      reason: "ClaimInUse",
      message: `must be gone before another pod mounts ${claim.name}`,
    });
  return true;
}

/** `adopting` are the IDs that are about to get claims. */
export function createPods(pass: SetPass, adopting: ReadonlySet<number>): void {
  for (const slot of pass.slots.values()) {
    const { id, data, pod, target, leaving } = slot;
    if (slot.isChangingHands) continue;
    const name = podName(pass, id, data.FarletSuffix ?? "");
    // It may have ended, or have left the set, before any plan saw it.
    const wasMade = pod ?? (!pass.settings.isSequence && isNameTaken(pass, name));
    if (wasMade) delete data.FarletSuffix;
    if (pod) {
      delete data.PodJustCreate;
      if (!pod.isDeleted) delete data.PodRecreateUpdate;
      continue;
    }
    if (isBeingRemoved(slot) || slot.successor) continue;
    data.FarletSuffix ??= newSuffix(pass, slot);
    if (leaving.some((one) => pass.lingers(one)) || !target || adopting.has(id) || !sameJson(data, slot.storedData))
      continue;
    if (pass.settings.isSequence && isNameTaken(pass, name)) {
      pass.report("ScaleOut", `a pod that is not the set's has the name ${name}`);
      continue;
    }
    const rendering = pass.render(target);
    if (typeof rendering === "string") continue;
    const writes = creation(pass, target, rendering, id, data.FarletSuffix, slot);
    // Its last pod may have left the set with its claims before any plan saw it.
    const claimNames = pass.once("claim names", () => new Set(pass.view.claims.map(({ metadata }) => metadata.name)));
    if (writes.some(({ kind, object }) => kind === "claims" && claimNames.has(object.metadata.name))) {
      delete data.FarletSuffix;
      continue;
    }
    const made = writes.at(-1)?.object as Pod;
    if (isClaimHeld(pass, slot, made)) continue;
    const message = `Created pod ${made.metadata.name}`;
    pass.plan.creations.push({
      key: `ids/${id}`,
      phase: "ScaleOut",
      writes,
      event: { type: "Normal", reason: "PodCreated", message },
    });
  }
}
