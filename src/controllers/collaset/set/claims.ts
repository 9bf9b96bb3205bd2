/** The claims of an ID: which of them a pod can use, and which have been outlived. */
import { annotation } from "../api/keys.ts";
import type { Claim } from "../api/types.ts";
import type { PodDraft } from "../plan/draft.ts";
import {
  claimNamesOf,
  hashOf,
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

function canGrow({ view }: SetPass, { spec, status }: Claim): boolean {
  const storageClass = view.storageClasses.find(({ metadata }) => metadata.name === spec?.storageClassName);
  return status?.phase === "Bound" && storageClass?.allowVolumeExpansion === true;
}

/** One that is larger than its template asks for will do, and so will one that can be expanded. */
export function canServe(pass: SetPass, claim: Claim, template: ClaimTemplate): boolean {
  return isMadeFrom(claim, template) && (storageOf(claim) >= storageOf(template) || canGrow(pass, claim));
}

/** Of several, the newest. */
export function usableClaim(pass: SetPass, { id }: Slot, template: ClaimTemplate): ClaimDraft | undefined {
  const created = ({ stored }: ClaimDraft): string => `${stored.metadata.creationTimestamp} ${stored.metadata.name}`;
  return pass
    .claimsOf(id)
    .filter(({ stored }) => templateNameOf(stored, pass.set) === nameOf(template) && canServe(pass, stored, template))
    .sort((a, b) => (created(a) < created(b) ? 1 : -1))[0];
}

function mountedFor(pass: SetPass, { id }: Slot, pod: PodDraft, template: ClaimTemplate): ClaimDraft | undefined {
  const volume = pod.stored.spec.volumes?.find(({ name }) => name === nameOf(template));
  return pass.claimsOf(id).find(({ name }) => name === volume?.persistentVolumeClaim?.claimName);
}

/** Why the pod cannot keep the claims that it mounts. */
export function claimObstacle(pass: SetPass, slot: Slot, pod: PodDraft, { from, to }: PodChange): string | undefined {
  const removed = from.volumeClaimTemplates.find(
    (one) => !to.volumeClaimTemplates.some((kept) => nameOf(kept) === nameOf(one)),
  );
  if (removed) return `the claim template ${nameOf(removed)} was removed`;
  for (const template of to.volumeClaimTemplates) {
    const before = from.volumeClaimTemplates.find((one) => nameOf(one) === nameOf(template));
    if (before && hashOf(before) === hashOf(template) && storageOf(before) >= storageOf(template)) continue;
    const mounted = mountedFor(pass, slot, pod, template);
    if (!mounted || !canServe(pass, mounted.stored, template))
      return `the claim template ${nameOf(template)} needs a new claim`;
  }
  return undefined;
}

/** Expands a running pod's claims, and deletes those that they have taken the place of. */
export function tendClaims(pass: SetPass, slot: Slot, pod: PodDraft): void {
  const claims = pass.claimsOf(slot.id);
  const own = recipeOfPod(pod.stored);
  const rendering = claims.length > 0 ? pass.render(own) : "";
  if (typeof rendering === "string") return;
  const isUpdated = own.revision === pass.updated;
  for (const template of rendering.volumeClaimTemplates) {
    const claim = mountedFor(pass, slot, pod, template);
    if (!claim) continue;
    // Admission may have changed a claim that another controller made. Its pod's revision vouches for it.
    if (isUpdated && !isMadeFrom(claim.stored, template))
      claim.setAnnotation(annotation.claimTemplate, hashOf(template));
    const storage = template.spec?.resources?.requests?.["storage"];
    if (storage === undefined || storageOf(claim.stored) >= storageOf(template) || !canGrow(pass, claim.stored))
      continue;
    const resources = ((claim.edit().spec ??= {}).resources ??= {});
    resources.requests = { ...resources.requests, storage };
    claim.event = { type: "Normal", reason: "ClaimExpanded", message: `Expanded claim ${claim.name} to ${storage}` };
  }
  if (!isUpdated) return;
  const mounted = claimNamesOf(pod.stored);
  for (const claim of claims.filter((one) => !mounted.includes(one.name) && pass.usersOf(one).length === 0)) {
    const hasTemplate = rendering.volumeClaimTemplates.some(
      (one) => nameOf(one) === templateNameOf(claim.stored, pass.set),
    );
    if (!hasTemplate || !pass.settings.retainsScaled) deleteClaim(claim);
  }
}

export function deleteClaim(claim: ClaimDraft): void {
  claim.delete("ScaleIn", { type: "Normal", reason: "ClaimDeleted", message: `Deleted claim ${claim.name}` });
}
