/** The PodTransitionRules of a namespace, with the room that their availability policies leave. */

import { z } from "zod";
import { formatSelector, type Pod, podCondition, selects } from "../../../exports/kube.ts";
import { parseJson } from "../../../exports/sdk.ts";
import { annotation } from "../api/keys.ts";
import { isAvailable, isLive, isTerminating } from "../api/marks.ts";
import { amountOf, settingsOf } from "../api/settings.ts";
import type { PodTransitionRule, Rule, Stage } from "../api/types.ts";
import { podsOf, type View } from "../plan/view.ts";
import { parseWebhook, type Question, type RuleWebhook } from "../rule-webhook/question.ts";
import { operationIds, stepOf } from "./operations.ts";

export interface Blocker {
  reason: string;
  /** Follows the pod's name. */
  message: string;
  /** A webhook is deciding. The pod keeps its place in the budgets meanwhile. */
  isPending?: boolean;
}

interface Check {
  rule: Rule;
  /** Changes with the rule. */
  key: string;
  title: string;
  webhook: RuleWebhook | string | undefined;
  covers(this: void, labels: Record<string, string> | undefined): boolean;
  /** How many more available pods may leave. */
  room: number;
}

const known = new Set(["name", "disabled", "stage", "filter", "availablePolicy", "labelCheck", "webhook"]);
const skipping = z.object({ skipRules: z.array(z.string()) });

/** The fields of a rule that farlet does not act on. */
export function unsupportedIn(rule: Rule): string[] {
  const { maxUnavailableValue: _, minAvailableValue: __, ...rest } = rule.availablePolicy ?? {};
  const own = Object.entries(rule).filter(
    ([key, value]) => !known.has(key) && (value as string[] | null)?.length !== 0,
  );
  const webhook = parseWebhook(rule);
  const malformed = typeof webhook === "string" ? [webhook] : [];
  return [...malformed, ...own.map(([key]) => key), ...Object.keys(rest).map((key) => `availablePolicy.${key}`)];
}

export function activeRules({ spec }: PodTransitionRule): Rule[] {
  return (spec?.rules ?? []).filter(({ disabled }) => !disabled);
}

/** Replicas that have no pod count as unavailable. */
function roomOf({ availablePolicy }: Rule, covers: Check["covers"], view: View): number {
  if (!availablePolicy) return Infinity;
  const covered = view.pods.filter(({ metadata }) => covers(metadata.labels));
  let total = covered.filter(isLive).length;
  for (const set of view.sets.filter((one) => !isTerminating(one))) {
    const pods = podsOf(view, set);
    const isCovered = [set.spec.template, ...pods].some(({ metadata }) => covers(metadata?.labels));
    if (isCovered) total += Math.max(0, settingsOf(set).replicas - pods.filter(isLive).length);
  }
  const { maxUnavailableValue = total, minAvailableValue = 0 } = availablePolicy;
  const needed = Math.max(
    total - amountOf(maxUnavailableValue, total, Math.ceil),
    amountOf(minAvailableValue, total, Math.floor),
  );
  return covered.filter(isAvailable).length - needed;
}

export class Rules {
  readonly #checks: Check[];
  readonly #left = new Set<string>();
  readonly #view: View;

  constructor(view: View) {
    this.#view = view;
    this.#checks = view.rules.flatMap((owner) =>
      (isTerminating(owner) ? [] : activeRules(owner)).map((rule, index) => {
        const covers: Check["covers"] = (labels) =>
          selects(owner.spec?.selector, labels) && selects(rule.filter?.labelSelector ?? {}, labels);
        const title = `the rule ${rule.name ?? "with no name"} of PodTransitionRule ${owner.metadata.name}`;
        const key = `${owner.metadata.uid} ${owner.metadata.generation} ${index}`;
        return { rule, key, title, webhook: parseWebhook(rule), covers, room: roomOf(rule, covers, view) };
      }),
    );
  }

  /** It is available, and has not been let go in this plan. */
  isServing(pod: Pod): boolean {
    return isAvailable(pod) && !this.#left.has(pod.metadata.uid);
  }

  /** Leaves the webhooks out. */
  blockerOf(pod: Pod, stage: Stage): Blocker | undefined {
    const { labels } = pod.metadata;
    for (const { rule, title, room } of this.#checksOf(pod, stage)) {
      const unsupported = unsupportedIn(rule).join(", ");
      if (unsupported)
        return { reason: "UnsupportedRule", message: `is held by ${title}: farlet cannot run ${unsupported}` };
      const { requires } = rule.labelCheck ?? {};
      if (requires && !selects(requires, labels)) {
        return {
          reason: "TransitionRule",
          message: `is held by ${title}: it needs the labels ${formatSelector(requires)}`,
        };
      }
      if (room < 1 && this.isServing(pod)) {
        return { reason: "TransitionRule", message: `is held by ${title}: too few pods would be available` };
      }
    }
    return undefined;
  }

  hasWebhook(pod: Pod, stage: Stage): boolean {
    return this.#checksOf(pod, stage).some(({ webhook }) => webhook);
  }

  /** Asks one webhook after another. A reply holds for the pod's present operations, and for no later one. */
  consult(pod: Pod, stage: Stage, ask: (question: Question) => void): Blocker | undefined {
    for (const { rule, key: ruleKey, title, webhook } of this.#checksOf(pod, stage)) {
      if (typeof webhook !== "object") continue;
      const held = (cause: string, isPending: boolean): Blocker => ({
        reason: "TransitionRule",
        message: `is held by ${title}: ${cause}`,
        isPending,
      });
      if (stage === "PostCheck" && podCondition(pod, "ContainersReady")?.status !== "True")
        return held("its webhook is asked once the containers are ready", false);
      const step = stage === "PreCheck" ? "operating" : "operated";
      const times = operationIds(pod).flatMap((id) => stepOf(pod, id, step) ?? []);
      const key = [ruleKey, pod.metadata.uid, ...times.sort()].join(" ");
      const reply = this.#view.replyTo(key);
      if (reply?.outcome === "Approved") continue;
      // An operation that is not stored yet may never begin.
      if (times.length > 0) ask({ key, ruleKey, ruleName: rule.name, stage, webhook, pod });
      return held(reply?.message ?? "its webhook has not answered yet", reply?.outcome !== "Refused");
    }
    return undefined;
  }

  #checksOf({ metadata: { labels, annotations } }: Pod, stage: Stage): Check[] {
    return this.#checks.filter(({ rule, covers }) => {
      if ((rule.stage ?? "PreCheck") !== stage || !covers(labels)) return false;
      const skipped = skipping.safeParse(parseJson(annotations?.[annotation.skipRules])).data?.skipRules;
      return !skipped?.includes(rule.name ?? "");
    });
  }

  letGo(pod: Pod): void {
    if (!this.isServing(pod)) return;
    this.#left.add(pod.metadata.uid);
    for (const check of this.#checks) if (check.covers(pod.metadata.labels)) check.room--;
  }
}
