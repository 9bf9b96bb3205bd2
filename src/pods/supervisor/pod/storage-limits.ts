import { sleep } from "../../../async/time.ts";
import type { StorageLimits } from "../../protocol/eviction.ts";
import type { PodState } from "../pod-state.ts";
import { restAfter } from "../stats/disk-usage.ts";

/** In bytes. */
export interface StorageMeter {
  volume(name: string): Promise<number>;
  /** Its logs, and what it has written to its root. */
  container(name: string): Promise<number>;
  /** Its containers, and its volumes on disk. */
  pod(): Promise<number>;
}

const firstWaitMs = 1000;
/** The kubelet's own interval. */
const usualWaitMs = 10_000;

/** The kubelet's message for the first limit that is exceeded, in its order. Only what has a limit is measured. */
export async function exceededLimit(limits: StorageLimits, meter: StorageMeter): Promise<string | undefined> {
  for (const { name, bytes, text } of limits.volumes) {
    if ((await meter.volume(name)) > bytes) return `Usage of EmptyDir volume "${name}" exceeds the limit "${text}". `;
  }
  if (limits.pod && (await meter.pod()) > limits.pod.bytes) {
    return `Pod ephemeral local storage usage exceeds the total limit of containers ${limits.pod.text}. `;
  }
  for (const { name, bytes, text } of limits.containers) {
    if ((await meter.container(name)) > bytes) {
      return `Container ${name} exceeded its local ephemeral storage limit "${text}". `;
    }
  }
  return undefined;
}

/** Resolves with why the pod must go, or with nothing once it ends by itself. `newMeter` is called for each look. */
export async function watchLimits(pod: PodState, newMeter: () => StorageMeter): Promise<string | undefined> {
  await pod.changes.until(() => pod.spec.storageLimits ?? pod.isEnding);
  for (let waitMs = firstWaitMs, restMs = waitMs; ; waitMs = Math.min(2 * waitMs, usualWaitMs)) {
    await sleep(restMs, pod.ending);
    const { storageLimits } = pod.spec;
    if (pod.isEnding || !storageLimits) return undefined;
    const began = performance.now();
    const message = await exceededLimit(storageLimits, newMeter());
    if (message) return pod.isEnding ? undefined : message;
    restMs = restAfter(began, waitMs);
  }
}
