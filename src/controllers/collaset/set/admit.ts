/** The first write to a set: its finalizer, and a retention policy that holds only what its user wrote. */

import { z } from "zod";
import { writersOf } from "../../../exports/kube.ts";
import { parseJson } from "../../../exports/sdk.ts";
import { annotation, finalizer } from "../api/keys.ts";
import { isTerminating } from "../api/marks.ts";
import { isRetentionChecked } from "../api/settings.ts";
import type { CollaSet } from "../api/types.ts";
import { Draft } from "../plan/draft.ts";
import type { Task } from "../plan/plan.ts";
import type { SetPass } from "./set-pass.ts";

const applied = z.object({
  spec: z.object({
    scaleStrategy: z.object({ persistentVolumeClaimRetentionPolicy: z.record(z.string(), z.unknown()) }),
  }),
});

type When = "whenScaled" | "whenDeleted";

/** The present definition gives every set this field. */
function isDefinedAnew({ updateStrategy }: CollaSet["spec"]): boolean {
  return updateStrategy?.claimUpgradePolicy !== undefined;
}

/** How those who manage a field of the spec wrote it: `Apply` or `Update`. */
function operationsOn({ metadata }: CollaSet, ...path: string[]): (string | undefined)[] {
  return writersOf(metadata, "spec", ...path).map(({ operation }) => operation);
}

/**
 * An earlier definition of the kind filled in `Delete`. Both kinds of apply record only what their user wrote, while
 * whoever creates a set in another way manages its defaults too.
 */
function isWritten(set: CollaSet, when: When): boolean {
  const { annotations, finalizers, managedFields } = set.metadata;
  const manifest = applied.safeParse(parseJson(annotations?.[annotation.lastApplied])).data;
  if (manifest?.spec.scaleStrategy.persistentVolumeClaimRetentionPolicy[when] === "Delete") return true;
  const operations = operationsOn(set, "scaleStrategy", "persistentVolumeClaimRetentionPolicy", when);
  if (operations.includes("Apply")) return true;
  if (finalizers?.includes(finalizer.set)) return false;
  // With a status and no finalizer, it has just been replaced whole.
  if (set.status || !managedFields) return true;
  // No controller has seen it. If its creator got none of the present defaults, it got the earlier ones.
  const isEarlier =
    operationsOn(set, "selector").includes("Update") &&
    operationsOn(set, "updateStrategy", "claimUpgradePolicy").length === 0;
  return operations.length > 0 && !isEarlier;
}

function dropUnwritten(draft: Draft<CollaSet>): void {
  const policy = draft.edit().spec.scaleStrategy?.persistentVolumeClaimRetentionPolicy ?? {};
  const doubted = (["whenScaled", "whenDeleted"] as const).filter(
    (when) => policy[when] === "Delete" && !isWritten(draft.stored, when),
  );
  if (doubted.length === 0) return;
  for (const when of doubted) delete policy[when];
  draft.event = {
    type: "Warning",
    reason: "RetentionPolicyReset",
    message: `Removed Delete from ${doubted.join(" and ")}, since it may have been a default. To have claims deleted, write it again`,
  };
}

/** Whether its admission reads its `managedFields`, which no watch keeps. */
export function needsManagedFields({ metadata, spec }: CollaSet): boolean {
  const policy = spec.scaleStrategy?.persistentVolumeClaimRetentionPolicy ?? {};
  return isDefinedAnew(spec) && !isRetentionChecked(metadata) && Object.values(policy).includes("Delete");
}

/** Undefined once the set needs no such write. */
export function admission(pass: SetPass): Task[] | undefined {
  const { metadata, spec } = pass.set;
  if (!metadata.finalizers?.includes(finalizer.set) && isTerminating(pass.set)) return [];
  const draft = new Draft("sets", pass.set);
  draft.setFinalizer(finalizer.set, true);
  if (!isDefinedAnew(spec)) {
    pass.warn(
      "DefinitionOutdated",
      "Every claim is retained until the kind is defined anew: farlet manifests --crds | kubectl apply --server-side -f -",
    );
  } else if (!isRetentionChecked(metadata)) {
    dropUnwritten(draft);
    draft.setAnnotation(annotation.retentionChecked, "1");
  }
  return draft.isChanged ? draft.tasks() : undefined;
}
