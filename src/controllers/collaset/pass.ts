import type { Pod, Service } from "../../exports/kube.ts";
import { label } from "./api/keys.ts";
import { hasLabel } from "./api/marks.ts";
import type { Stage } from "./api/types.ts";
import type { LifecycleContext } from "./lifecycle/advance.ts";
import { Disruptions } from "./lifecycle/disruptions.ts";
import { Rules, type Blocker } from "./lifecycle/rules.ts";
import type { PodDraft } from "./plan/draft.ts";
import { emptyPlan } from "./plan/plan.ts";
import type { View } from "./plan/view.ts";

/** A plan in the making. It lives for one call, and changes nothing outside itself. */
export class Pass implements LifecycleContext {
  readonly plan = emptyPlan();
  readonly view: View;
  readonly now: number;
  readonly services: readonly Service[];
  readonly rules: Rules;
  readonly disruptions: Disruptions;
  /** By pod. The first stands. */
  readonly blockers = new Map<string, Blocker>();
  minReadyMs = 0;

  constructor(view: View, now: number) {
    [this.view, this.now, this.services, this.rules] = [view, now, view.services, new Rules(view)];
    this.disruptions = new Disruptions(view.budgets);
  }

  leave(pod: PodDraft, isUnbudgeted: boolean): Blocker | undefined {
    const { stored } = pod;
    const blocker =
      this.rules.blockerOf(stored, "PreCheck") ??
      (isUnbudgeted || this.isExempt(pod) ? undefined : this.disruptions.blockerOf(stored)) ??
      this.#consult(stored, "PreCheck");
    if (!blocker || blocker.isPending) this.rules.letGo(stored);
    if (!blocker) this.disruptions.book(stored, this.now);
    return blocker;
  }

  #consult(pod: Pod, stage: Stage): Blocker | undefined {
    return this.rules.consult(pod, stage, (question) => this.plan.questions.push(question));
  }

  /** Whether the pod leaves whatever its PodDisruptionBudgets say. */
  protected isExempt(_pod: PodDraft): boolean {
    return false;
  }

  /** Adds to the intent which of these pods leave their PodDisruptionBudgets, and which are back. */
  recordDisruptions(pods: readonly PodDraft[]): void {
    for (const { name, stored, value } of pods)
      if (hasLabel(value, label.available) && !hasLabel(stored, label.available)) this.disruptions.release(name);
    this.wakeAt(this.disruptions.retryFailed(this.now));
    const writes = this.disruptions.writes();
    if (writes.length > 0) (this.plan.intent ??= { key: "intent", phase: "Update", writes: [] }).writes.push(...writes);
  }

  mayReturn({ value }: PodDraft): Blocker | undefined {
    return this.rules.blockerOf(value, "PostCheck") ?? this.#consult(value, "PostCheck");
  }

  isOnOwnNode({ stored }: PodDraft): boolean {
    return this.view.isOwnNode(stored.spec.nodeName ?? "");
  }

  block(pod: string, blocker: Blocker): void {
    if (!this.blockers.has(pod)) this.blockers.set(pod, blocker);
  }

  wakeAt(time: number): void {
    this.plan.againAt = Math.min(this.plan.againAt, time);
  }
}
