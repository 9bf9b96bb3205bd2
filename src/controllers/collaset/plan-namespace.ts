/** What belongs to no one set: decorations, rules, jobs, and controlled pods that no set owns, such as excluded ones. */

import { controllerOf, selects } from "../../exports/kube.ts";
import { finalizer } from "./api/keys.ts";
import { isLive, isTerminating } from "./api/marks.ts";
import type { Condition, PodTransitionRule } from "./api/types.ts";
import { disownDecorations } from "./decoration/owners.ts";
import { planDecoration } from "./decoration/plan-decoration.ts";
import { Decorations } from "./decoration/rollout.ts";
import { planJobs } from "./job/plan-jobs.ts";
import { serveDeletion, withdraw } from "./lifecycle/advance.ts";
import { activeRules, unsupportedIn } from "./lifecycle/rules.ts";
import { Pass } from "./pass.ts";
import { timed } from "./plan/conditions.ts";
import { Draft, PodDraft } from "./plan/draft.ts";
import { type Plan, statusUpdate, type Task, taskOf } from "./plan/plan.ts";
import type { View } from "./plan/view.ts";

function planRule({ view, now }: Pass, rule: PodTransitionRule): Task[] {
  if (isTerminating(rule)) {
    // Kuperator may have left it.
    const draft = new Draft("rules", rule);
    draft.setFinalizer(finalizer.protected, false);
    return draft.tasks();
  }
  const unsupported = [...new Set(activeRules(rule).flatMap(unsupportedIn))].join(", ");
  const supported: Condition = unsupported
    ? {
        type: "Supported",
        status: "False",
        reason: "UnsupportedRule",
        message: `farlet cannot run ${unsupported}, so it blocks`,
      }
    : { type: "Supported", status: "True", reason: "Supported" };
  const targets = view.pods.filter((pod) => isLive(pod) && selects(rule.spec?.selector, pod.metadata.labels));
  const status = {
    observedGeneration: rule.metadata.generation,
    targets: targets.map(({ metadata }) => metadata.name).sort(),
    conditions: timed([supported], rule.status?.conditions, now),
  };
  const write = statusUpdate("rules", rule, status);
  return write ? [taskOf(write)] : [];
}

export function planNamespace(view: View, now: number): Plan {
  const pass = new Pass(view, now);
  const { tasks } = pass.plan;
  const { rollouts, instances } = new Decorations(view);
  for (const rollout of rollouts) tasks.push(...planDecoration(rollout, instances));
  for (const rule of view.rules) tasks.push(...planRule(pass, rule));
  const sets = new Set(view.sets.map(({ metadata }) => metadata.uid));
  const drafts = view.pods.map((pod) => new PodDraft(pod));
  planJobs(pass, drafts);
  const pods = drafts.filter(({ stored }) => !sets.has(controllerOf(stored)?.uid ?? ""));
  for (const pod of pods) {
    if (isLive(pod.stored)) {
      disownDecorations(pod);
      serveDeletion(pod, pass);
    } else withdraw(pod, now);
  }
  tasks.push(...drafts.flatMap((pod) => pod.tasks()));
  pass.recordDisruptions(pods);
  return pass.plan;
}
