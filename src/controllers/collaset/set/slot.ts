import type { Pod } from "../../../exports/kube.ts";
import type { EntryData } from "../api/keys.ts";
import type { Claim } from "../api/types.ts";
import type { Draft, PodDraft } from "../plan/draft.ts";
import type { Recipe } from "../template/recipe.ts";
import type { PodChange } from "../update/in-place-updater.ts";
import type { Method } from "../update/policies.ts";

/** What a stale pod needs. `Relabel`: the two recipes give the same pod. `Wait`: a dry run will tell. */
export type Remedy =
  | { method: "Wait" | "Relabel" | Exclude<Method, "InPlace"> }
  | { method: "InPlace"; change: PodChange };

/** One instance ID of a set, with all that belongs to it. Without a pod it is a placeholder. */
export interface Slot {
  readonly id: number;
  /** Its entry in the ResourceContext, as it is going to be. */
  readonly data: EntryData;
  /** Undefined for an ID that this plan takes. */
  readonly storedData: EntryData | undefined;
  pod?: PodDraft;
  /** Its pods that have ended or are terminating. */
  readonly leaving: readonly Pod[];
  /** The other half of a replace: `origin` is set on the new half, and `successor` on the origin. */
  origin?: Slot;
  successor?: Slot;
  /** A pod or a claim is joining or leaving it, so all else waits for the next plan. */
  isChangingHands?: boolean;
  /** Its pod is named in `podToDelete`. */
  isNamed?: boolean;
  /** A scale-in removes it. */
  isVictim?: boolean;
  /** What its pod should be built from. */
  target?: Recipe;
  remedy?: Remedy;
}

export type ClaimDraft = Draft<Claim>;

/** It is going for good: a new half that is not wanted, or an ID whose pod a scale-in has deleted. */
export function isBeingRemoved({ data, pod, origin }: Slot): boolean {
  return data.ScaleIn !== undefined && (!pod || origin !== undefined);
}

export function isSurge({ data }: Slot): boolean {
  return data.FarletSurge !== undefined;
}

/** One of the set's replicas. The two halves of a replace are one. */
export function isReplica(slot: Slot): boolean {
  return !slot.origin && !isSurge(slot) && !isBeingRemoved(slot);
}

export function liveSuccessor({ successor }: Slot): Slot | undefined {
  return successor && !isBeingRemoved(successor) ? successor : undefined;
}

/** Its next pod is its first, or is part of an update. */
export function isFresh({ data }: Slot): boolean {
  return data.PodJustCreate !== undefined || data.PodRecreateUpdate !== undefined;
}
