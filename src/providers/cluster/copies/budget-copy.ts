import { type Pod, podCondition, type PodDisruptionBudget, selects } from "../../../exports/kube.ts";
import { selectOurPods } from "../keys.ts";

/** Undefined while the controller at home has not worked it out. No eviction is allowed there either then. */
function desiredHealthy({ metadata, spec, status }: PodDisruptionBudget): number | undefined {
  if (typeof spec?.minAvailable === "number") return spec.minAvailable;
  const hasFailed = status?.conditions?.some(({ reason }) => reason === "SyncFailed");
  const isKnown = status?.observedGeneration === metadata?.generation && !hasFailed && Boolean(status?.expectedPods);
  return isKnown ? status?.desiredHealthy : undefined;
}

/**
 * The budget that is left for the pods of `node`, given all of its namespace at home. It is always a number of pods
 * that must stay: for any other form the remote would ask their controller for its scale, and that is at home.
 */
export function budgetCopy(
  budget: PodDisruptionBudget,
  pods: readonly Pod[],
  { node, origin }: { node: string; origin: string },
): PodDisruptionBudget {
  const { selector, unhealthyPodEvictionPolicy } = budget.spec ?? {};
  const covered = pods.filter(({ metadata }) => selects(selector, metadata.labels));
  const healthyElsewhere = covered.filter(
    (pod) =>
      pod.spec.nodeName !== node &&
      !pod.metadata.deletionTimestamp &&
      !Object.hasOwn(budget.status?.disruptedPods ?? {}, pod.metadata.name) &&
      podCondition(pod, "Ready")?.status === "True",
  );
  const desired = desiredHealthy(budget);
  const minAvailable = desired === undefined ? covered.length : Math.max(0, desired - healthyElsewhere.length);
  return {
    spec: {
      selector: selector && selectOurPods(selector, origin),
      minAvailable,
      maxUnavailable: undefined,
      // An unready pod may go while its budget is met, but Kubernetes does not count a budget of 0 as met.
      unhealthyPodEvictionPolicy: desired && minAvailable === 0 ? "AlwaysAllow" : unhealthyPodEvictionPolicy,
    },
  };
}
