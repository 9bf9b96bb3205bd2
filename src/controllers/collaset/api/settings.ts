/** A set's spec with its defaults. Kuperator's definition of the kind has none, so they are not taken for granted. */

import { annotation } from "./keys.ts";
import type { Amount, CollaSet, UpdatePolicy } from "./types.ts";

export interface Settings {
  replicas: number;
  policy: UpdatePolicy;
  /** An update may give a pod an empty claim in place of its own. */
  recreatesClaims: boolean;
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

export function isRetentionChecked({ annotations }: CollaSet["metadata"]): boolean {
  return annotations?.[annotation.retentionChecked] === "1";
}

export function settingsOf({ metadata, spec }: CollaSet): Settings {
  const { replicas = 1, updateStrategy: update = {}, scaleStrategy: scale = {} } = spec;
  const { byLabel, byPartition, maxUnavailable, maxSurge } = update.rollingUpdate ?? {};
  const policy = update.podUpgradePolicy ?? "InPlaceIfPossible";
  const surge = amountOf(maxSurge ?? 0, replicas, Math.ceil);
  // Whoever pays for extra pods wants no replica out of service.
  let unavailable = surge > 0 && policy !== "Replace" ? 0 : Math.max(1, Math.floor(replicas / 4));
  if (maxUnavailable !== undefined) unavailable = amountOf(maxUnavailable, replicas, surge ? Math.floor : Math.ceil);
  const retention = isRetentionChecked(metadata) ? scale.persistentVolumeClaimRetentionPolicy : undefined;
  return {
    replicas,
    policy,
    recreatesClaims: update.claimUpgradePolicy === "Recreate",
    isByLabel: byLabel !== undefined,
    partition: amountOf(byPartition?.partition ?? 0, replicas, Math.ceil),
    maxUnavailable: unavailable,
    maxSurge: surge,
    updateDelayMs: (update.operationDelaySeconds ?? 0) * 1000,
    scaleDelayMs: (scale.operationDelaySeconds ?? 0) * 1000,
    minReadyMs: (spec.minReadySeconds ?? 0) * 1000,
    isSequence: spec.namingStrategy?.podNamingSuffixPolicy === "PersistentSequence",
    retainsScaled: retention?.whenScaled !== "Delete",
    retainsDeleted: retention?.whenDeleted !== "Delete",
  };
}
