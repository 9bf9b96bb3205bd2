/** The end of a set: its pods leave through the lifecycle, its claims by policy, and then its IDs are freed. */

import { isControlledBy } from "../../../exports/kube.ts";
import { finalizer, trigger } from "../api/keys.ts";
import { triggerOf } from "../api/marks.ts";
import type { Condition } from "../api/types.ts";
import { serveDeletion } from "../lifecycle/advance.ts";
import { labelTime } from "../lifecycle/operations.ts";
import { Draft } from "../plan/draft.ts";
import { disown, syncClaimOwners } from "./claim-owners.ts";
import { deleteClaim } from "./claims.ts";
import { syncEndedPods } from "./ended-pods.ts";
import { contextWrite } from "./ids.ts";
import { releasePods } from "./membership.ts";
import type { SetPass } from "./set-pass.ts";

/** Gives the condition `Terminating`. */
export function tearDown(pass: SetPass): Condition {
  const { set, plan } = pass;
  const condition = (reason: string, message: string): Condition => ({
    type: "Terminating",
    status: "False",
    reason,
    message,
  });
  // The garbage collector is taking the set's name off its pods and claims.
  if (set.metadata.finalizers?.includes("orphan"))
    return condition("ReclaimingTargetsDeletion", "its pods are being orphaned");
  releasePods(pass);
  syncClaimOwners(pass);
  for (const claim of pass.claims.filter(({ value }) => isControlledBy(value, set))) {
    if (pass.settings.retainsDeleted) disown(pass, claim);
    else if (pass.usersOf(claim).length === 0) deleteClaim(claim);
  }
  for (const pod of pass.pods.filter(({ value }) => isControlledBy(value, set))) {
    if (triggerOf(pod.stored, "toDelete") === undefined) pod.setLabel(trigger.toDelete[0], labelTime(pass.now));
    serveDeletion(pod, pass);
  }
  syncEndedPods(pass);
  pass.recordDisruptions(pass.pods);
  plan.tasks.push(...[...pass.claims, ...pass.pods].flatMap((draft) => draft.tasks()));
  plan.needsCurrentSet ||= pass.claims.some(({ isDeleted }) => isDeleted);
  const left = pass.ownPods.filter((pod) => pass.lingers(pod)).length;
  if (left > 0 || plan.tasks.length > 0) return condition("ReclaimingTargetsDeletion", `pods left: ${left}`);

  pass.slots.clear();
  const freed = contextWrite(pass);
  if (freed) plan.intent = { key: "intent", phase: "ScaleIn", writes: [freed] };
  const draft = new Draft("sets", set);
  draft.setFinalizer(finalizer.set, false);
  plan.tasks.push(...draft.tasks());
  return { type: "Terminating", status: "True", reason: "Deleted" };
}
