import { messageOf } from "../../kube/log.ts";
import { sleep } from "../../kube/time.ts";
import type { Probe } from "../../kube/types.ts";
import type { ProbeKind } from "../protocol/pod-folder.ts";
import { NotRunError, runAction, type ActionTarget } from "./actions.ts";

export interface ProbeWatch {
  kind: ProbeKind;
  probe: Probe | undefined;
  target: ActionTarget;
  /** When the container started, by `performance.now`. */
  startedAt: number;
  signal: AbortSignal;
  /** Called when a run of results reaches its threshold and differs from the last verdict. */
  onVerdict(healthy: boolean): void;
  warn(reason: string, message: string): void;
}

/** Probes until the signal aborts. */
export async function watchProbe({ kind, probe, target, startedAt, signal, ...watch }: ProbeWatch): Promise<void> {
  if (!probe) return;
  const {
    initialDelaySeconds = 0,
    periodSeconds = 10,
    timeoutSeconds = 1,
    successThreshold = 1,
    failureThreshold = 3,
  } = probe;
  // A kubelet first probes about a period after the start. We look earlier, but hold nothing against the container yet.
  const countsFrom = startedAt + (initialDelaySeconds || periodSeconds) * 1000;
  let due = kind === "liveness" || initialDelaySeconds > 0 ? countsFrom : startedAt;
  let verdict = { startup: undefined, liveness: true, readiness: false }[kind];
  const name = `${kind.charAt(0).toUpperCase()}${kind.slice(1)} probe`;
  let run = { healthy: false, length: 0 };

  for (let earlyMs = 100; ; earlyMs *= 2) {
    await sleep(due - performance.now(), signal);
    const began = Math.max(due, performance.now());
    const early = began < countsFrom;
    const { warning, failure } = await runAction(probe, target, { purpose: "probe", signal, timeoutSeconds }).then(
      (text) => ({ warning: text, failure: undefined }),
      (error: unknown) => ({ warning: undefined, failure: error }),
    );
    if (signal.aborted) return;
    const healthy = failure === undefined;
    if (!healthy && early && !verdict) {
      run.length = 0;
      due = Math.min(countsFrom, began + earlyMs);
      continue;
    }
    due = began + periodSeconds * 1000;
    if (failure instanceof NotRunError) {
      watch.warn("Unhealthy", `${name} errored and resulted in unknown state: ${failure.message}`);
      continue;
    }
    if (warning) watch.warn("ProbeWarning", `${name} warning: ${warning}`);
    if (!healthy) watch.warn("Unhealthy", `${name} failed: ${messageOf(failure)}`);
    run = { healthy, length: run.healthy === healthy ? run.length + 1 : 1 };
    if (healthy === verdict || run.length < (healthy ? successThreshold : failureThreshold)) continue;
    verdict = healthy;
    watch.onVerdict(healthy);
  }
}
