/** Instance IDs: reads them from the ResourceContext, repairs them from the pods, takes new ones, and writes them back. */

import { isControlledBy, sameJson } from "../../../exports/kube.ts";
import { label, type EntryData } from "../api/keys.ts";
import { idOf, isAvailable, isLive, parseId } from "../api/marks.ts";
import { contextNameOf } from "../api/settings.ts";
import type { Entry, ResourceContext } from "../api/types.ts";
import type { PodDraft } from "../plan/draft.ts";
import type { Write } from "../plan/plan.ts";
import { contextOf, podsOf } from "../plan/view.ts";
import type { SetPass } from "./set-pass.ts";
import { isReplica, type Slot } from "./slot.ts";

function addSlot(pass: SetPass, id: number, data: EntryData, storedData?: EntryData): Slot {
  const slot = { id, data: { ...data, Owner: pass.set.metadata.name }, storedData, leaving: pass.leavingOf(id) };
  pass.slots.set(id, slot);
  return slot;
}

/**
 * Takes the lowest free IDs. One that has claims is passed over unless `inherits` says otherwise: the slot may bring
 * its own, or have them deleted.
 */
export function takeIds(pass: SetPass, count: number, data: EntryData, inherits?: (id: number) => boolean): Slot[] {
  const withClaims = new Set(
    count > 0 ? pass.claims.filter((one) => isControlledBy(one.value, pass.set)).map((one) => idOf(one.value)) : [],
  );
  const taken: Slot[] = [];
  for (let id = 0; taken.length < count; id++) {
    if (pass.slots.has(id) || pass.foreignIds.has(id)) continue;
    if (!withClaims.has(id) || inherits?.(id)) taken.push(addSlot(pass, id, data));
  }
  return taken;
}

/** The ID that a pod already shows, unless another pod or its claims have it. The other IDs' claims then stay theirs. */
function formerSlot(pass: SetPass, pod: PodDraft): Slot | undefined {
  const id = idOf(pod.stored);
  if (id === undefined || pass.foreignIds.has(id) || pass.claimsOf(id).length > 0 || pass.leavingOf(id).length > 0)
    return undefined;
  const slot = pass.slots.get(id) ?? addSlot(pass, id, {});
  return !slot.pod && isReplica(slot) && !slot.successor && !slot.isChangingHands ? slot : undefined;
}

/** Gives a running pod an ID. One that is stored and unused may be from an attempt that was cut short. */
export function assignId(pass: SetPass, pod: PodDraft): void {
  const isUnused = ({ id, data, pod: tenant, leaving }: Slot): boolean =>
    !tenant && leaving.length === 0 && Object.keys(data).length === 1 && pass.claimsOf(id).length === 0;
  const slot = formerSlot(pass, pod) ?? [...pass.slots.values()].find(isUnused) ?? takeIds(pass, 1, {})[0];
  if (!slot) return;
  [slot.pod, slot.isChangingHands] = [pod, true];
  pod.setLabel(label.instanceId, `${slot.id}`);
}

/** A pod is better evidence of who has an ID than its entry is. */
function readEntries(pass: SetPass): void {
  const { set, view } = pass;
  const { name } = set.metadata;
  const peers = view.sets.filter((other) => other !== set && contextNameOf(other) === contextNameOf(set));
  const ours = new Set(pass.pods.map(({ stored }) => idOf(stored)));
  const theirs = new Set(
    peers.flatMap((peer) =>
      podsOf(view, peer)
        .filter(isLive)
        .flatMap((pod) => idOf(pod) ?? []),
    ),
  );
  const isShared = Boolean(set.spec.scaleStrategy?.context) || peers.length > 0;
  const seen = new Set<number>();
  for (const entry of contextOf(view, set)?.spec?.contexts ?? []) {
    const { id, data = {} } = entry;
    if (seen.has(id) || parseId(`${id}`) === undefined) continue;
    seen.add(id);
    const isPeers = peers.some(({ metadata }) => metadata.name === data.Owner);
    const isOurs = ours.has(id) ? !(isPeers && theirs.has(id)) : data.Owner === name && !theirs.has(id);
    if (isOurs) addSlot(pass, id, isPeers ? {} : data, data);
    else if (isShared) pass.otherEntries.push(entry);
  }
  for (const id of [...theirs, ...pass.otherEntries.map((entry) => entry.id)])
    if (!pass.slots.has(id)) pass.foreignIds.add(id);
}

/** A pair counts only if both entries name each other. */
function linkPairs({ slots }: SetPass): void {
  for (const slot of slots.values()) {
    const other = slots.get(parseId(slot.data.ReplaceNewPodID) ?? -1);
    const isPair = other && other !== slot && other.data.ReplaceOriginPodID === `${slot.id}`;
    if (isPair && !slot.origin && !other.successor) [slot.successor, other.origin] = [other, slot];
  }
  for (const { data, origin, successor } of slots.values()) {
    if (!successor) delete data.ReplaceNewPodID;
    if (!origin) delete data.ReplaceOriginPodID;
  }
}

export function assembleSlots(pass: SetPass): void {
  readEntries(pass);
  const homeless: PodDraft[] = [];
  const rank = ({ stored }: PodDraft): string =>
    `${isAvailable(stored) ? 0 : 1} ${stored.metadata.creationTimestamp} ${stored.metadata.name}`;
  for (const pod of pass.pods) {
    const id = idOf(pod.stored);
    if (id === undefined || pass.foreignIds.has(id)) {
      homeless.push(pod);
      continue;
    }
    const slot = pass.slots.get(id) ?? addSlot(pass, id, {});
    const rival = slot.pod;
    if (!rival || rank(pod) < rank(rival)) slot.pod = pod;
    if (rival) homeless.push(slot.pod === pod ? rival : pod);
  }
  linkPairs(pass);
  for (const pod of homeless) assignId(pass, pod);
}

export function freeId(pass: SetPass, slot: Slot): void {
  pass.slots.delete(slot.id);
  const { origin, successor } = slot;
  delete origin?.data.ReplaceNewPodID;
  delete origin?.successor;
  delete successor?.data.ReplaceOriginPodID;
  delete successor?.origin;
}

export function contextWrite({ set, view, slots, otherEntries }: SetPass): Write | undefined {
  const stored = contextOf(view, set);
  const own = Array.from(slots.values(), ({ id, data }): Entry => ({ id, data }));
  const contexts = [...otherEntries, ...own].sort((a, b) => a.id - b.id);
  if (contexts.length === 0) return stored && { verb: "delete", kind: "contexts", object: stored };
  if (sameJson(contexts, stored?.spec?.contexts)) return undefined;
  const metadata = stored?.metadata ?? { namespace: set.metadata.namespace, name: contextNameOf(set), uid: "" };
  const object: ResourceContext = { ...stored, metadata, spec: { contexts } };
  return { verb: stored ? "update" : "create", kind: "contexts", object };
}
