import { messageOf } from "../../kube/log.ts";
import { sleep, withDeadline } from "../../kube/time.ts";
import type { Probe } from "../../kube/types.ts";
import type { ProbeKind } from "../protocol/pod-folder.ts";
import { runAction, type ActionTarget } from "./actions.ts";

export interface ProbeWatch {
  kind: ProbeKind;
  probe: Probe | undefined;
  target: ActionTarget;
  /** When the container started, by `performance.now`. */
  startedAt: number;
  signal: AbortSignal;
  /** Called when a run of results reaches its threshold and differs from the last verdict. */
  onVerdict(healthy: boolean): void;
  onFailure(message: string): void;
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
  let run = { healthy: false, length: 0 };

  for (let earlyMs = 100; ; earlyMs *= 2) {
    await sleep(due - performance.now(), signal);
    const began = Math.max(due, performance.now());
    const early = began < countsFrom;
    const failure = await withDeadline(timeoutSeconds * 1000, signal, (deadline) =>
      runAction(probe, target, { purpose: "probe", signal: deadline }),
    ).then(() => undefined, messageOf);
    if (signal.aborted) return;
    const healthy = failure === undefined;
    if (!healthy && early && !verdict) {
      run.length = 0;
      due = Math.min(countsFrom, began + earlyMs);
      continue;
    }
    due = began + periodSeconds * 1000;
    if (!healthy) watch.onFailure(`${kind.charAt(0).toUpperCase()}${kind.slice(1)} probe failed: ${failure}`);
    run = { healthy, length: run.healthy === healthy ? run.length + 1 : 1 };
    if (healthy === verdict || run.length < (healthy ? successThreshold : failureThreshold)) continue;
    verdict = healthy;
    watch.onVerdict(healthy);
  }
}
