/** Which claims a set controls. */

import {
  controllerOf,
  controllerReference,
  isControlledBy,
  type Pod,
  referenceTo,
  resources,
  selects,
} from "../../../exports/kube.ts";
import { collaSets } from "../api/collaset-kind.ts";
import { label } from "../api/keys.ts";
import { hasLabel, idOf, isTerminating } from "../api/marks.ts";
import { claimNamesOf, nameOf, templateNameOf } from "../template/claim-template.ts";
import { recipeOfPod } from "../template/recipe.ts";
import { byPrecedence, canServe } from "./claims.ts";
import type { SetPass } from "./set-pass.ts";
import type { ClaimDraft } from "./slot.ts";

export function disown({ set }: SetPass, claim: ClaimDraft): void {
  claim.removeOwners(({ uid, kind }) => uid === set.metadata.uid || kind === resources.namespaces.kind);
}

/**
 * In a foreground deletion the garbage collector does not wait for the set's finalizer. It spares what has another
 * owner, so a claim that is to be retained has its namespace as one.
 */
export function syncRetentionOwner({ view, settings }: SetPass, claim: ClaimDraft): void {
  const [namespace] = view.namespaces;
  if (!settings.retainsDeleted) claim.removeOwners(({ kind }) => kind === resources.namespaces.kind);
  else if (namespace) claim.addOwner(referenceTo(resources.namespaces, namespace));
}

function transferClaims(pass: SetPass, id: number | undefined): void {
  const slot = pass.slots.get(id ?? -1);
  if (slot) slot.isChangingHands = true;
}

function adopt(pass: SetPass, claim: ClaimDraft, id: number): void {
  claim.addOwner(controllerReference(collaSets, pass.set));
  claim.setLabel(label.orphaned, undefined);
  claim.setLabel(label.instanceId, `${id}`);
  claim.phase = "ScaleOut";
  syncRetentionOwner(pass, claim);
  pass.plan.needsCurrentSet = true;
}

/** A claim that the pod's template mounts by name is not the pod's own. */
function belongsTo(pass: SetPass, pod: Pod, claim: ClaimDraft): boolean {
  const rendering = pass.render(recipeOfPod(pod));
  return typeof rendering === "string" || !claimNamesOf(rendering).includes(claim.name);
}

/** One that its template does not fit is adopted too, so that the set refuses to start without its data. */
function isAdoptable(pass: SetPass, { stored }: ClaimDraft, id: number): boolean {
  const { set } = pass;
  const { matchLabels = {} } = set.spec.selector;
  const isMatch =
    Object.keys(matchLabels).length > 0
      ? selects({ matchLabels }, stored.metadata.labels)
      : stored.metadata.name.startsWith(`${set.metadata.name}-`);
  const name = templateNameOf(stored, set);
  const template = set.spec.volumeClaimTemplates?.find((one) => nameOf(one) === name);
  if (!isMatch || !template || hasLabel(stored, label.orphaned) || pass.foreignIds.has(id) || pass.slots.get(id)?.pod)
    return false;
  const served = pass.once("served", () => new Set<string>());
  const hasOne =
    served.has(`${id} ${name}`) || pass.claimsOf(id).some((claim) => templateNameOf(claim.stored, set) === name);
  if (hasOne || (pass.settings.recreatesClaims && !canServe(pass, stored, template))) return false;
  served.add(`${id} ${name}`);
  return true;
}

/** After an orphaning deletion the earlier set's pod still runs on the claim, and the ID gets no empty one meanwhile. */
function awaitRelease(pass: SetPass, claim: ClaimDraft): void {
  for (const { metadata } of pass.usersOf(claim))
    pass.block(metadata.name, {
      reason: "ClaimInUse",
      message: `mounts ${claim.name}, which the set inherits; name it in podToInclude, or delete it`,
    });
}

/** Gives the IDs whose claims are being adopted, or will be once they are free. */
export function syncClaimOwners(pass: SetPass): Set<number> {
  const adopted = new Set<number>();
  // A pod that was released or excluded has taken its claims along.
  const isLeftBehind = (pod: Pod): boolean => !controllerOf(pod) && !hasLabel(pod, label.orphaned);
  const isFree = ({ stored }: ClaimDraft): boolean => !controllerOf(stored);
  for (const claim of [...pass.claims.filter((one) => !isFree(one)), ...byPrecedence(pass.claims.filter(isFree))]) {
    const id = idOf(claim.stored);
    const controller = controllerOf(claim.stored);
    if (id === undefined || (controller && controller.uid !== pass.set.metadata.uid)) continue;
    const users = pass.usersOf(claim);
    const own = users.find((pod) => isControlledBy(pod, pass.set));
    if (!controller) {
      const isWanted = own ? belongsTo(pass, own, claim) : users.every(isLeftBehind) && isAdoptable(pass, claim, id);
      if (!isWanted || isTerminating(pass.set)) continue;
      const newId = (own && idOf(own)) ?? id;
      if (own || users.length === 0) adopt(pass, claim, newId);
      else if (pass.slots.has(id)) awaitRelease(pass, claim);
      adopted.add(newId);
    } else if (!own && users.some((pod) => hasLabel(pod, label.orphaned) && belongsTo(pass, pod, claim))) {
      disown(pass, claim);
      claim.setLabel(label.orphaned, "true");
      claim.phase = "ScaleIn";
      transferClaims(pass, id);
    } else syncRetentionOwner(pass, claim);
  }
  return adopted;
}
