/** The claims of an ID: which of them has its data, which a pod can use, and which have been outlived. */

import { annotation } from "../api/keys.ts";
import { isAvailable } from "../api/marks.ts";
import type { Claim } from "../api/types.ts";
import type { PodDraft } from "../plan/draft.ts";
import {
  claimNamesOf,
  hashOf,
  differingFields,
  isMadeFrom,
  nameOf,
  storageOf,
  templateNameOf,
  type ClaimTemplate,
} from "../template/claim-template.ts";
import { recipeOfPod } from "../template/recipe.ts";
import type { PodChange } from "../update/in-place-updater.ts";
import type { SetPass } from "./set-pass.ts";
import type { ClaimDraft, Slot } from "./slot.ts";

/** A claim that is to take another's place is on trial until it is bound and its pod available. The other then retires. */
const states = [undefined, "trial", "retired"];

export function stateOf({ stored }: ClaimDraft): string | undefined {
  return stored.metadata.annotations?.[annotation.claimState];
}

/** Those with an ID's present data first, and of equals the newest. */
export function byPrecedence(claims: readonly ClaimDraft[]): ClaimDraft[] {
  const created = ({ stored }: ClaimDraft): string => `${stored.metadata.creationTimestamp} ${stored.metadata.name}`;
  return claims.toSorted(
    (a, b) => states.indexOf(stateOf(a)) - states.indexOf(stateOf(b)) || (created(a) < created(b) ? 1 : -1),
  );
}

function canGrow({ view }: SetPass, { spec, status }: Claim): boolean {
  const storageClass = view.storageClasses.find(({ metadata }) => metadata.name === spec?.storageClassName);
  return status?.phase === "Bound" && storageClass?.allowVolumeExpansion === true;
}

/** One that is larger than its template asks for will do, and so will one that can be expanded. */
export function canServe(pass: SetPass, claim: Claim, template: ClaimTemplate): boolean {
  return isMadeFrom(claim, template) && (storageOf(claim) >= storageOf(template) || canGrow(pass, claim));
}

function claimsFor(pass: SetPass, id: number, template: ClaimTemplate): ClaimDraft[] {
  return byPrecedence(pass.claimsOf(id).filter(({ stored }) => templateNameOf(stored, pass.set) === nameOf(template)));
}

export function usableClaim(pass: SetPass, { id }: Slot, template: ClaimTemplate): ClaimDraft | undefined {
  return claimsFor(pass, id, template).find(({ stored }) => canServe(pass, stored, template));
}

function mountedFor(
  pass: SetPass,
  { id, pod }: Pick<Slot, "id" | "pod">,
  template: ClaimTemplate,
): ClaimDraft | undefined {
  const volume = pod?.stored.spec.volumes?.find(({ name }) => name === nameOf(template));
  return pass.claimsOf(id).find(({ name }) => name === volume?.persistentVolumeClaim?.claimName);
}

/** Why the pod cannot keep the claims that it mounts. */
export function claimObstacle(pass: SetPass, slot: Slot, { from, to }: PodChange): string | undefined {
  const removed = from.volumeClaimTemplates.find(
    (one) => !to.volumeClaimTemplates.some((kept) => nameOf(kept) === nameOf(one)),
  );
  if (removed) return `the claim template ${nameOf(removed)} was removed`;
  for (const template of to.volumeClaimTemplates) {
    const before = from.volumeClaimTemplates.find((one) => nameOf(one) === nameOf(template));
    const mounted = mountedFor(pass, slot, template);
    if (mounted && stateOf(mounted) === "trial" && usableClaim(pass, slot, template) !== mounted)
      return `the claim template ${nameOf(template)} needs another claim`;
    if (before && hashOf(before) === hashOf(template) && storageOf(before) >= storageOf(template)) continue;
    if (!mounted || !canServe(pass, mounted.stored, template))
      return `the claim template ${nameOf(template)} needs a new claim`;
  }
  return undefined;
}

type ClaimUser = Pick<Slot, "id" | "pod" | "data">;

/** Nothing was ever written to a claim that has no volume, and whose pod found no node. */
function mayHoldData({ pod, data }: ClaimUser, { stored }: ClaimDraft): boolean {
  return Boolean(stored.spec?.volumeName || (pod ? pod.stored.spec.nodeName : !data.PodRecreateUpdate));
}

const optIn =
  "To keep the data, undo the change. To start on empty claims, set updateStrategy.claimUpgradePolicy to Recreate";

/** Why the ID's next pod would find an empty claim in place of its data, if the user has not allowed that. */
export function claimRefusal(pass: SetPass, slot: ClaimUser, templates: readonly ClaimTemplate[]): string | undefined {
  if (pass.settings.recreatesClaims) return undefined;
  const dropped = pass
    .claimsOf(slot.id)
    .filter((claim) => stateOf(claim) === undefined && mayHoldData(slot, claim))
    .map(({ stored }) => templateNameOf(stored, pass.set))
    .find((name) => !templates.some((template) => nameOf(template) === name));
  for (const template of templates) {
    const mounted = mountedFor(pass, slot, template);
    const claim = mounted && stateOf(mounted) === undefined ? mounted : claimsFor(pass, slot.id, template)[0];
    if (dropped !== undefined && (!claim || stateOf(claim) === "retired"))
      return `the claim template ${nameOf(template)} would leave the data of ${dropped} behind. ${optIn}`;
    if (!claim || !mayHoldData(slot, claim) || canServe(pass, claim.stored, template)) continue;
    const cause = isMadeFrom(claim.stored, template)
      ? `asks for more storage, and ${claim.stored.status?.phase === "Bound" ? "its class allows no expansion" : "its claim is not Bound"}`
      : `differs from its claim in ${differingFields(claim.stored, template).join(" and ")}`;
    return `the claim template ${nameOf(template)} ${cause}. ${optIn}`;
  }
  return undefined;
}

/** The same for a pod on another ID. */
export function replaceRefusal(pass: SetPass, slot: Slot): string | undefined {
  const hasData = pass.claimsOf(slot.id).some((claim) => stateOf(claim) === undefined && mayHoldData(slot, claim));
  return hasData && !pass.settings.recreatesClaims
    ? `Replace would leave the pod's claims behind. ${optIn}`
    : undefined;
}

/** Whether the slot's pod is available, on claims that are all bound. */
export function isEstablished(pass: SetPass, { id, pod }: Slot): boolean {
  if (!pod || !isAvailable(pod.stored)) return false;
  const rendering = pass.render(recipeOfPod(pod.stored));
  return (
    typeof rendering !== "string" &&
    rendering.volumeClaimTemplates.every((one) => mountedFor(pass, { id, pod }, one)?.stored.status?.phase === "Bound")
  );
}

function expand(pass: SetPass, claim: ClaimDraft, template: ClaimTemplate): void {
  const storage = template.spec?.resources?.requests?.["storage"];
  if (storage === undefined || storageOf(claim.stored) >= storageOf(template) || !canGrow(pass, claim.stored)) return;
  const resources = ((claim.edit().spec ??= {}).resources ??= {});
  resources.requests = { ...resources.requests, storage };
  claim.event = { type: "Normal", reason: "ClaimExpanded", message: `Expanded claim ${claim.name} to ${storage}` };
}

/** Expands a running pod's claims, and retires those that they have taken the place of. */
export function syncClaims(pass: SetPass, slot: Slot, pod: PodDraft): void {
  const claims = pass.claimsOf(slot.id);
  const own = recipeOfPod(pod.stored);
  const rendering = claims.length > 0 ? pass.render(own) : "";
  if (typeof rendering === "string") return;
  for (const template of rendering.volumeClaimTemplates) {
    const claim = mountedFor(pass, slot, template);
    if (!claim) continue;
    // Admission may have changed a claim that another controller made. Its pod's revision vouches for it.
    if (!isMadeFrom(claim.stored, template)) claim.setAnnotation(annotation.claimTemplate, hashOf(template));
    expand(pass, claim, template);
  }
  const names = claimNamesOf(pod.stored);
  const mounted = claims.filter(({ name }) => names.includes(name));
  const isProven = isEstablished(pass, slot);
  const isSettled =
    rendering.volumeClaimTemplates.every((one) => mountedFor(pass, slot, one)) &&
    mounted.every((claim) => stateOf(claim) === undefined);
  if (!isProven && !isSettled) return;
  const { recreatesClaims, retainsScaled } = pass.settings;
  const deletes = recreatesClaims && !retainsScaled && isProven && own.revision === pass.updated && !slot.isVictim;
  for (const claim of claims) {
    if (mounted.includes(claim)) claim.setAnnotation(annotation.claimState, undefined);
    else if (pass.usersOf(claim).length > 0) continue;
    else if (deletes) deleteClaim(claim);
    else claim.setAnnotation(annotation.claimState, "retired");
  }
}

export function deleteClaim(claim: ClaimDraft): void {
  claim.delete("ScaleIn", { type: "Normal", reason: "ClaimDeleted", message: `Deleted claim ${claim.name}` });
}
