import { timestamp } from "../../../exports/kube.ts";
import type { Condition } from "../api/types.ts";

const longestMessage = 2000;

/** A transition time changes only with its status. */
export function timed(conditions: readonly Condition[], stored: readonly Condition[] = [], now: number): Condition[] {
  return conditions.map((condition) => {
    const before = stored.find(({ type, status }) => type === condition.type && status === condition.status);
    const message = condition.message?.slice(0, longestMessage).replace(/[\ud800-\udbff]$/, "");
    return { ...condition, message, lastTransitionTime: before?.lastTransitionTime ?? timestamp(now) };
  });
}
