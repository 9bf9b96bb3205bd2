/** From what is seen of a namespace to the next writes for one of its sets. It does no I/O, and has no clock. */

import { isTerminating } from "../api/marks.ts";
import type { CollaSet } from "../api/types.ts";
import { Decorations } from "../decoration/rollout.ts";
import { emptyPlan, taskOf, type Inputs, type Plan, type Write } from "../plan/plan.ts";
import { contextOf, type View } from "../plan/view.ts";
import { surplusRevisions } from "../template/history.ts";
import { recipeOfPod } from "../template/recipe.ts";
import { admission } from "./admit.ts";
import { syncClaimOwners } from "./claim-owners.ts";
import { syncClaims } from "./claims.ts";
import { createPods } from "./create.ts";
import { syncEndedPods } from "./ended-pods.ts";
import { assembleSlots, contextWrite } from "./ids.ts";
import { includePods, releasePods } from "./membership.ts";
import { operate } from "./operate.ts";
import { reclaim } from "./reclaim.ts";
import { pairOrigins, syncReplacementPairs } from "./replace.ts";
import { scale } from "./scale.ts";
import { SetPass } from "./set-pass.ts";
import { countsOf, progressOf, statusWrite } from "./status.ts";
import { surge } from "./surge.ts";
import { chooseFollowers, chooseTargets, recordTargets } from "./targets.ts";
import { tearDown } from "./teardown.ts";

/** Gives how many pods the rollout is to update. */
function sync(pass: SetPass): number {
  releasePods(pass);
  includePods(pass);
  const adopting = syncClaimOwners(pass);
  syncEndedPods(pass);
  scale(pass);
  reclaim(pass);
  const { order, selected } = chooseTargets(pass, new Decorations(pass.view));
  pairOrigins(pass, order);
  surge(pass);
  chooseFollowers(pass, order);
  recordTargets(pass);
  syncReplacementPairs(pass);
  pass.budget.open(pass.slots.values(), pass.settings);
  const all = [...pass.slots.values()];
  // A scale-in waits for no PodDisruptionBudget, so it takes its share before the updates do.
  for (const slot of new Set([...all.filter(({ isVictim }) => isVictim), ...order, ...all])) {
    if (!slot.pod || slot.isChangingHands || adopting.has(slot.id)) continue;
    operate(pass, slot, slot.pod);
    syncClaims(pass, slot, slot.pod);
  }
  createPods(pass, adopting);
  return order.filter((slot) => selected.has(slot) || slot.data.Revision === pass.updated).length;
}

function collectWrites(pass: SetPass): void {
  const { plan, history, set } = pass;
  const revision: Write | undefined = history.write && {
    verb: history.write,
    kind: "revisions",
    object: history.updated,
  };
  const writes = [revision, contextWrite(pass)].filter((write) => write !== undefined);
  if (writes.length > 0) plan.intent = { key: "intent", phase: revision ? "Update" : "ScaleOut", writes };
  pass.recordDisruptions(pass.pods);
  for (const draft of [...pass.claims, ...pass.pods]) plan.tasks.push(...draft.tasks());
  const used = [
    ...pass.view.pods.map((pod) => recipeOfPod(pod).revision),
    ...Array.from(pass.slots.values(), ({ data }) => data.Revision),
  ];
  for (const object of surplusRevisions(set, history, used))
    plan.tasks.push(taskOf({ verb: "delete", kind: "revisions", object }));
  const deletes = plan.tasks.some((task) => task.writes[0]?.verb === "delete");
  plan.needsCurrentSet ||= deletes || plan.creations.length > 0;
}

export function planSet(view: View, set: CollaSet, inputs: Inputs): Plan {
  const context = contextOf(view, set);
  if (context && isTerminating(context)) return emptyPlan();
  const pass = new SetPass(view, set, inputs);
  const { plan } = pass;
  const tasks = admission(pass);
  if (tasks) return { ...plan, tasks };
  assembleSlots(pass);
  if (isTerminating(set)) {
    const [counts, condition] = [countsOf(pass, 0), tearDown(pass)];
    return { ...plan, status: (failures) => statusWrite(pass, counts, condition, failures) };
  }
  const counts = countsOf(pass, sync(pass));
  collectWrites(pass);
  const progress = progressOf(pass, counts);
  return { ...plan, status: (failures) => statusWrite(pass, counts, progress, failures) };
}
