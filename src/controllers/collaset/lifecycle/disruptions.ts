/**
 * The PodDisruptionBudgets of a namespace. An update in place evicts nothing, so a pod's place is booked in the
 * budget's status, as the API server does for an eviction. A drain and a rollout thus never take the same place.
 */

import { type Condition, type Pod, selects, timestamp } from "../../../exports/kube.ts";
import { isReady } from "../api/marks.ts";
import type { DisruptionBudget } from "../api/types.ts";
import type { Write } from "../plan/plan.ts";
import type { Blocker } from "./rules.ts";

interface Account {
  budget: DisruptionBudget;
  allowed: number;
  /** By pod. The budget's controller counts these as unhealthy until they are deleted, or for two minutes. */
  booked: Map<string, string>;
  conditions: readonly Condition[] | undefined;
  /** A pod waits for its room. */
  isAwaited: boolean;
  isChanged: boolean;
}

const retryMs = 10_000;

function failureOf({ status }: DisruptionBudget): Condition | undefined {
  return status?.conditions?.find(({ reason }) => reason === "SyncFailed");
}

function hasRoom({ budget: { metadata, status }, allowed, booked }: Account, pod: string): boolean {
  if (!status || (status.observedGeneration ?? 0) < (metadata.generation ?? 0)) return false;
  // A place that was booked before a crash or a conflict holds, unless other pods have failed since.
  return allowed >= 1 || (booked.has(pod) && status.currentHealthy >= status.desiredHealthy);
}

export class Disruptions {
  readonly #accounts: Account[];

  constructor(budgets: readonly DisruptionBudget[]) {
    this.#accounts = budgets.map((budget) => ({
      budget,
      allowed: budget.status?.disruptionsAllowed ?? 0,
      booked: new Map(Object.entries(budget.status?.disruptedPods ?? {})),
      conditions: budget.status?.conditions,
      isAwaited: false,
      isChanged: false,
    }));
  }

  blockerOf(pod: Pod): Blocker | undefined {
    const full = this.#charged(pod).find((account) => !hasRoom(account, pod.metadata.name));
    if (!full) return undefined;
    full.isAwaited = true;
    const failure = failureOf(full.budget);
    const cause = failure ? `, and Kubernetes cannot work that out: ${failure.message}` : "";
    return {
      reason: "DisruptionBudget",
      message: `waits until PodDisruptionBudget ${full.budget.metadata.name} has room${cause}`,
    };
  }

  /**
   * Kubernetes works out a budget that has failed only when it or its pods change, and a waiting rollout changes
   * neither. It fails for up to 30 s after the CollaSet's kind is installed. Gives the time of the next retry.
   */
  retryFailed(now: number): number {
    const times = this.#accounts.map((account) => {
      const failure = account.isAwaited ? failureOf(account.budget) : undefined;
      if (!failure) return Infinity;
      const dueAt = Date.parse(failure.lastTransitionTime) + retryMs;
      if (dueAt > now) return dueAt;
      account.conditions = account.conditions?.map((one) =>
        one === failure ? { ...one, lastTransitionTime: timestamp(now) } : one,
      );
      account.isChanged = true;
      return now + retryMs;
    });
    return Math.min(...times);
  }

  book(pod: Pod, now: number): void {
    for (const account of this.#charged(pod)) {
      if (!account.booked.has(pod.metadata.name)) account.allowed = Math.max(0, account.allowed - 1);
      account.booked.set(pod.metadata.name, timestamp(now));
      account.isChanged = true;
    }
  }

  /** The budget's controller then counts the pod again, and gives its place back. */
  release(pod: string): void {
    for (const account of this.#accounts) if (account.booked.delete(pod)) account.isChanged = true;
  }

  /** They must succeed before any pod is written. */
  writes(): Write[] {
    return this.#accounts
      .filter(({ isChanged }) => isChanged)
      .map(({ budget, allowed, booked, conditions }) => {
        const status = {
          ...budget.status,
          conditions,
          disruptionsAllowed: allowed,
          disruptedPods: Object.fromEntries(booked),
        };
        return { verb: "update", kind: "budgets", object: { ...budget, status }, subresource: "status" };
      });
  }

  /** A pod that is not Ready costs nothing, or a broken rollout could not be mended. */
  #charged(pod: Pod): Account[] {
    return this.#accounts.filter(({ budget }) => isReady(pod) && selects(budget.spec?.selector, pod.metadata.labels));
  }
}
