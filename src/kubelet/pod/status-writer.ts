import { isOlderVersion, sameJson, sameMap } from "../../kube/api/equality.ts";
import { ApiError, isConflict, isNotFound } from "../../kube/api/errors.ts";
import { dropManagedFields } from "../../kube/api/managed-fields.ts";
import { isTerminal } from "../../kube/api/pods.ts";
import * as resources from "../../kube/api/resources.ts";
import type { Pod, PodStatus } from "../../kube/api/types.ts";
import type { KubeClient } from "../../kube/client/client.ts";
import type { PodEvent } from "../../sdk/provider.ts";
import { measured, secondsSince } from "../../telemetry/measurements.ts";
import type { PodRecord } from "./pod-record.ts";
import { isOnlyStarting } from "./status/pod-status.ts";
import { outageTolerations } from "./tolerations.ts";

export interface WriterOptions {
  client: KubeClient;
  startingStatusDelayMs: number;
  /** Takes the pod as our own write left it. */
  written(record: PodRecord, pod: Pod): void;
  event(record: PodRecord, event: PodEvent): void;
}

const tolerationsRetryMs = 60_000;

/**
 * Makes the next write that a pod needs, if any: its status, its tolerations, or its removal from the API.
 * Each is conditional on the version that we know, so none can undo another writer's work, and none needs a read.
 */
export async function writePod(record: PodRecord, options: WriterOptions): Promise<{ againInMs: number } | void> {
  try {
    return await write(record, options);
  } catch (error) {
    // The watch brings the newer pod, or its deletion, and queues it at once; the delay is for a watch that lags.
    if (isConflict(error) || isNotFound(error)) return { againInMs: 1000 };
    if (!record.set.signal.aborted) throw error;
  }
}

async function write(record: PodRecord, options: WriterOptions): Promise<{ againInMs: number } | void> {
  const { client } = options;
  const { signal } = record.set;
  if (!record.pod || signal.aborted || !record.set.home.holds()) return;
  let pod = record.pod;
  const take = (result: Pod): void => {
    dropManagedFields(result);
    // The watch may have been quicker, and it tells what was stored.
    const [version, known] = [result.metadata.resourceVersion, record.pod?.metadata.resourceVersion];
    if (version !== known && !isOlderVersion(version, known)) options.written(record, result);
    pod = result;
  };

  const tolerating = await lengthenTolerations(record, pod, options);
  if (tolerating) take(tolerating);

  const { stopped } = record;
  const status = record.statusOf(pod);
  const holdMs = holdFor(record, pod, status, options.startingStatusDelayMs);
  const annotations = { ...pod.metadata.annotations, ...record.facts?.annotations };
  if (holdMs === 0 && !(sameStatus(pod, status) && sameMap(annotations, pod.metadata.annotations))) {
    const metadata = { ...pod.metadata, annotations };
    const starts = pod.status?.phase === "Pending" && status.phase !== "Pending" && !stopped;
    take(
      await client.update(
        resources.pods,
        { ...pod, metadata, status },
        { subresource: "status", asSent: true, signal },
      ),
    );
    if (starts) measured("podStart", { entry: record.set.home.config.node, seconds: secondsSince(record.seenAt) });
  }
  if (holdMs > 0) return Number.isFinite(holdMs) ? { againInMs: holdMs } : undefined;

  if (pod.metadata.deletionTimestamp && stopped && !record.released) {
    await client.delete(resources.pods, pod.metadata, { uid: pod.metadata.uid, gracePeriodSeconds: 0, signal });
    record.released = true;
  }
  if (record.tolerationsDueAt) return { againInMs: record.tolerationsDueAt - performance.now() };
}

/** Gives the changed pod. A cluster that refuses the change must not also lose the pod's status, so that is no throw. */
async function lengthenTolerations(record: PodRecord, pod: Pod, options: WriterOptions): Promise<Pod | undefined> {
  if (performance.now() < (record.tolerationsDueAt ?? 0)) return undefined;
  record.tolerationsDueAt = undefined;
  const { signal, home } = record.set;
  const { outageToleranceMs } = home.config;
  if (outageToleranceMs === undefined || record.killAt !== undefined || !record.exists) return undefined;
  const tolerations = outageTolerations(pod.spec.tolerations ?? [], outageToleranceMs);
  if (!tolerations) return undefined;
  const patch = { metadata: { resourceVersion: pod.metadata.resourceVersion }, spec: { tolerations } };
  try {
    // Ahead of all that starts pods: until it has landed, an outage can cost the pod.
    return await options.client.patch(resources.pods, pod.metadata, patch, {
      type: "merge",
      priority: "heartbeat",
      signal,
    });
  } catch (error) {
    if (!(error instanceof ApiError) || isConflict(error) || isNotFound(error)) throw error;
    record.tolerationsDueAt = performance.now() + tolerationsRetryMs;
    const message = `An outage of the node may evict this pod, whose tolerations cannot be lengthened: ${error.message}`;
    options.event(record, { type: "Warning", reason: "FailedOutageTolerance", message });
    return undefined;
  }
}

/** How long a status can wait because a better one is about to follow. */
function holdFor(record: PodRecord, pod: Pod, status: PodStatus, startingDelayMs: number): number {
  if (record.stopped) return 0;
  if (!pod.status?.containerStatuses) {
    return isOnlyStarting(status) ? Math.max(0, record.seenAt + startingDelayMs - performance.now()) : 0;
  }
  // After a restart, what the API says is all that we know: it must not be repaired from itself.
  if (!record.settled && !record.facts && record.set.home.podReadiness !== "denied") return Infinity;
  const endsAtOnce =
    record.killAt !== undefined &&
    !record.problem &&
    !isTerminal(status.phase) &&
    !Object.values(record.knownFacts.containers).some(({ state }) => state.running);
  return endsAtOnce ? Infinity : 0;
}

/** A new generation alone is not worth a write while the pod is being deleted, or where the API server drops it. */
function sameStatus({ metadata, status: stored }: Pod, status: PodStatus): boolean {
  const tracksGeneration = stored?.observedGeneration !== undefined && !metadata.deletionTimestamp;
  return sameJson(stored, status, tracksGeneration ? undefined : "observedGeneration");
}
