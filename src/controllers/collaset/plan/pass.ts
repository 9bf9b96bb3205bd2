import type { Service } from "../../../kube/types.ts";
import type { Surroundings } from "../lifecycle/advance.ts";
import { Rules, type Blocker } from "../lifecycle/rules.ts";
import type { PodDraft } from "./draft.ts";
import { emptyPlan } from "./plan.ts";
import type { View } from "./view.ts";

/** A plan in the making. It lives for one call, and changes nothing outside itself. */
export class Pass implements Surroundings {
  readonly plan = emptyPlan();
  readonly view: View;
  readonly now: number;
  readonly services: readonly Service[];
  readonly rules: Rules;
  /** By pod. The first stands. */
  readonly blockers = new Map<string, Blocker>();
  minReadyMs = 0;

  constructor(view: View, now: number) {
    [this.view, this.now, this.services, this.rules] = [view, now, view.services, new Rules(view)];
  }

  leave({ stored }: PodDraft): Blocker | undefined {
    const blocker = this.rules.blockerOf(stored, "PreCheck");
    if (!blocker) this.rules.letGo(stored);
    return blocker;
  }

  mayReturn({ value }: PodDraft): Blocker | undefined {
    return this.rules.blockerOf(value, "PostCheck");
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
