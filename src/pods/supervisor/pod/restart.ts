import { restartsAfterExit } from "../../../kube/api/pods.ts";
import type { ContainerSpec, SupervisorSpec } from "../../protocol/pod-folder.ts";

/** One that was stopped as `unhealthy` has failed, even if it exited with 0. */
export function shouldRestart(
  container: Pick<ContainerSpec, "kind" | "restartPolicy" | "restartPolicyRules">,
  pod: Pick<SupervisorSpec, "restartPolicy">,
  exitCode: number,
  unhealthy = false,
): boolean {
  const { kind, restartPolicy = pod.restartPolicy } = container;
  if (kind === "sidecar") return true;
  if (kind === "ephemeral" || (kind === "init" && exitCode === 0)) return false;
  return (unhealthy && restartPolicy !== "Never") || restartsAfterExit(container, pod, exitCode);
}

/**
 * The wait before a restart, given the last one. As on a kubelet, the first restart is at once and the waits then
 * double, and a run of twice the longest wait starts the series anew.
 */
export function restartDelayMs(
  { initialMs, maxMs }: SupervisorSpec["restartBackoff"],
  lastDelayMs: number | undefined,
  ranMs: number,
): number {
  if (lastDelayMs === undefined || ranMs > 2 * maxMs) return 0;
  return Math.min(maxMs, Math.max(initialMs, lastDelayMs * 2));
}

/**
 * The series after one more end, and whether the restart waits. A kubelet that stops an unhealthy container starts the
 * next in the same step, and so counts the wait from the end before this one. `sinceEndBeforeMs` is NaN without one.
 */
export function nextBackoff(
  limits: SupervisorSpec["restartBackoff"],
  lastDelayMs: number | undefined,
  { ranMs, unhealthy, sinceEndBeforeMs }: { ranMs: number; unhealthy: boolean; sinceEndBeforeMs: number },
): { backoffMs: number | undefined; waits: boolean } {
  if (unhealthy && Number.isNaN(sinceEndBeforeMs)) return { backoffMs: lastDelayMs, waits: false };
  const backoffMs = restartDelayMs(limits, lastDelayMs, ranMs);
  return { backoffMs, waits: backoffMs > (unhealthy ? sinceEndBeforeMs : 0) };
}
