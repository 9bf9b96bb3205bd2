import { tolerates as toleratesTaint } from "../../kube/api/taints.ts";
import type { Toleration } from "../../kube/api/types.ts";

const outageTaints = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

function tolerates(toleration: Toleration, key: string): boolean {
  return toleratesTaint(toleration, { key, effect: "NoExecute" });
}

/**
 * The tolerations with which a pod outlasts an outage of `toleranceMs`, or undefined if its own will do.
 * None is ever shortened. The API server allows just these two changes on a live pod: adding one, and its seconds.
 */
export function outageTolerations(current: readonly Toleration[], toleranceMs: number): Toleration[] | undefined {
  const wanted = Math.ceil(toleranceMs / 1000);
  const tolerationSeconds = Number.isFinite(wanted) ? wanted : undefined;
  const isShort = (toleration: Toleration): boolean =>
    (toleration.tolerationSeconds ?? Infinity) < wanted && outageTaints.some((taint) => tolerates(toleration, taint));
  const missing = outageTaints.filter((taint) => !current.some((toleration) => tolerates(toleration, taint)));
  if (missing.length === 0 && !current.some(isShort)) return undefined;
  return [
    ...current.map((toleration) => (isShort(toleration) ? { ...toleration, tolerationSeconds } : toleration)),
    ...missing.map((key) => ({ key, operator: "Exists", effect: "NoExecute", tolerationSeconds })),
  ];
}
