/** A set's spec with its defaults. Kuperator's definition of the kind has none, so they are not taken for granted. */
import type { Amount, CollaSet, UpdatePolicy } from "./types.ts";

export interface Settings {
  replicas: number;
  policy: UpdatePolicy;
  isByLabel: boolean;
  partition: number;
  maxUnavailable: number;
  maxSurge: number;
  updateDelayMs: number;
  scaleDelayMs: number;
  minReadyMs: number;
  isSequence: boolean;
  retainsScaled: boolean;
  retainsDeleted: boolean;
}

export function amountOf(amount: Amount, total: number, round: (value: number) => number): number {
  if (typeof amount === "number") return amount;
  return round((Number.parseInt(amount, 10) * total) / 100) || 0;
}

export function contextNameOf({ metadata, spec }: CollaSet): string {
  return spec.scaleStrategy?.context || metadata.name;
}

export function settingsOf({ spec }: CollaSet): Settings {
  const { replicas = 0, updateStrategy: update = {}, scaleStrategy: scale = {} } = spec;
  const { byLabel, byPartition, maxUnavailable, maxSurge } = update.rollingUpdate ?? {};
  const policy = update.podUpgradePolicy ?? "InPlaceIfPossible";
  const surge = amountOf(maxSurge ?? 0, replicas, Math.ceil);
  // Extra pods would be of no use if all others could leave at once.
  let unavailable = surge > 0 && policy !== "Replace" ? 0 : Infinity;
  if (maxUnavailable !== undefined) unavailable = amountOf(maxUnavailable, replicas, surge ? Math.floor : Math.ceil);
  return {
    replicas,
    policy,
    isByLabel: byLabel !== undefined,
    partition: amountOf(byPartition?.partition ?? 0, replicas, Math.ceil),
    maxUnavailable: unavailable,
    maxSurge: surge,
    updateDelayMs: (update.operationDelaySeconds ?? 0) * 1000,
    scaleDelayMs: (scale.operationDelaySeconds ?? 0) * 1000,
    minReadyMs: (spec.minReadySeconds ?? 0) * 1000,
    isSequence: spec.namingStrategy?.podNamingSuffixPolicy === "PersistentSequence",
    retainsScaled: scale.persistentVolumeClaimRetentionPolicy?.whenScaled === "Retain",
    retainsDeleted: scale.persistentVolumeClaimRetentionPolicy?.whenDeleted === "Retain",
  };
}
