/** The first write to a set: its finalizer, and a retention policy that holds only what its user wrote. */
import { z } from "zod";
import { parseJson } from "../../../kube/parse-json.ts";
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

/** An earlier definition of the kind filled in `Delete`. Only the record of `kubectl apply` tells a user's from that. */
function dropUnwritten(draft: Draft<CollaSet>): void {
  const manifest = applied.safeParse(parseJson(draft.stored.metadata.annotations?.[annotation.lastApplied])).data;
  const written = manifest?.spec.scaleStrategy.persistentVolumeClaimRetentionPolicy;
  const policy = draft.edit().spec.scaleStrategy?.persistentVolumeClaimRetentionPolicy ?? {};
  const doubted = (["whenScaled", "whenDeleted"] as const).filter(
    (when) => policy[when] === "Delete" && written?.[when] !== "Delete",
  );
  if (doubted.length === 0) return;
  for (const when of doubted) delete policy[when];
  draft.event = {
    type: "Warning",
    reason: "RetentionPolicyReset",
    message: `Removed Delete from ${doubted.join(" and ")}, since it may have been a default. To have claims deleted, write it again`,
  };
}

/** Undefined once the set needs no such write. */
export function admission(pass: SetPass): Task[] | undefined {
  const { metadata, spec } = pass.set;
  const isNew = !metadata.finalizers?.includes(finalizer.set);
  if (isNew && isTerminating(pass.set)) return [];
  const draft = new Draft("sets", pass.set);
  draft.setFinalizer(finalizer.set, true);
  // The present definition gives every set this field.
  if (spec.updateStrategy?.claimUpgradePolicy === undefined) {
    pass.warn(
      "DefinitionOutdated",
      "Every claim is retained until the kind is defined anew: farlet manifests --crds | kubectl apply --server-side -f -",
    );
  } else if (!isRetentionChecked(metadata)) {
    if (!isNew) dropUnwritten(draft);
    draft.setAnnotation(annotation.retentionChecked, "1");
  }
  return draft.isChanged ? draft.tasks() : undefined;
}
