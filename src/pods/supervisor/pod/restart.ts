import type { ContainerSpec, SupervisorSpec } from "../../protocol/pod-folder.ts";

export function shouldRestart(kind: ContainerSpec["kind"], restartPolicy: string, exitCode: number): boolean {
  if (kind === "sidecar") return true;
  if (kind === "ephemeral" || restartPolicy === "Never") return false;
  return exitCode !== 0 || (kind === "regular" && restartPolicy === "Always");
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
