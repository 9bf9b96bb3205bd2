import { DeadlineError, withDeadline } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import { isTerminal } from "../../kube/api/pods.ts";
import type { Pod } from "../../kube/api/types.ts";
import type { Cause, PodEvent } from "../../sdk/provider.ts";
import { measured, secondsSince } from "../../telemetry/measurements.ts";
import { missingFeatures, supportsOf, whyNotServed, whyRejected, whyUnfit } from "./admission.ts";
import type { ClaimUsers } from "./claim-users.ts";
import { stoppingEvents } from "./container-events.ts";
import type { EndedPods } from "./ended-pods.ts";
import type { PodRecord } from "./pod-record.ts";
import { podContext } from "./resolve/pod-context.ts";
import type { PodSources } from "./resolve/pod-sources.ts";
import { shareOf, withoutResize } from "./share.ts";
import type { Problem } from "./status/pod-status.ts";

export interface SyncEffects {
  sources: PodSources;
  claims: ClaimUsers;
  ended: EndedPods;
  lost(record: PodRecord): void;
  event(record: PodRecord, event: PodEvent): void;
  statusChanged(record: PodRecord): void;
  forget(record: PodRecord): void;
  /** Throws if the API server is no longer that of our cluster. */
  confirmCluster(): Promise<void>;
}

const none: readonly string[] = [];
const callDeadlineMs = 120_000;
/** What the kubelet leaves a container whose pod was deleted by force. */
const shortestGraceSeconds = 2;

const waitingForRoom: Problem = {
  kind: "passing",
  reason: "WaitingForRoom",
  message: "A pod that is stopping still has resources or a host port that this one needs.",
};

/** How long the workload may take to end, or undefined while it should run. */
export function gracePeriodSeconds(pod: Pod | undefined): number | undefined {
  if (!pod) return shortestGraceSeconds;
  if (pod.metadata.deletionTimestamp) return Math.max(pod.metadata.deletionGracePeriodSeconds ?? 0, 1);
  return isTerminal(pod.status?.phase) ? (pod.spec.terminationGracePeriodSeconds ?? 30) : undefined;
}

/** Brings one pod's workload to what the API asks for. Safe to repeat; a throw is retried. */
export async function syncWorkload(record: PodRecord, effects: SyncEffects): Promise<void> {
  const { set, pod } = record;
  if (!set.listed || set.signal.aborted || !set.home.holds()) return;
  const call = (record.call = new AbortController());
  try {
    if (!pod && !record.deleting) await effects.confirmCluster();
    if (pod && record.killAt === undefined) await ensure(record, pod, call, effects);
    else await stop(record, call.signal, effects);
    if (!pod && record.stopped) await remove(record, effects);
  } catch (error) {
    // An interrupted call is no failure: whoever interrupted it has queued the pod again.
    if (call.signal.aborted && !(error instanceof DeadlineError)) return;
    const problem = problemOf(error);
    show(record, problem, effects);
    if (problem.kind === "passing" || record.killAt !== undefined) throw error;
  } finally {
    record.call = undefined;
    record.settled = true;
    if (record.stopped) {
      set.room.release(record.workload.uid);
      effects.claims.release(record);
    }
    effects.statusChanged(record);
  }
}

async function ensure(record: PodRecord, pod: Pod, call: AbortController, effects: SyncEffects): Promise<void> {
  if (record.stopped) return;
  const { home, room, signal } = record.set;
  const { queues, overcommits = queues } = home.backend;
  const isNew = !record.exists && !record.hasStarted;
  const rejection =
    isNew &&
    (whyUnfit(pod, home.node, supportsOf(record.set.home)) ??
      whyRejected(pod, home.node, overcommits && !queues ? home.allocatable : {}));
  if (rejection) return reject(record, rejection, effects);
  const refusal = admit(record, pod, effects);
  if (refusal) return show(record, refusal, effects);
  // It has run and was removed, and a restore of etcd has brought it back. `lost` syncs it again.
  if (home.backend.list && !record.exists && !record.facts && record.hasStarted) return effects.lost(record);
  const verdict = isNew && !overcommits ? room.admit(pod.metadata.uid, shareOf(pod)) : "admitted";
  if (typeof verdict === "object") return reject(record, verdict, effects);
  if (verdict === "waiting") {
    record.problem = waitingForRoom;
    return;
  }
  if (record.problem === waitingForRoom) record.problem = undefined;
  if (home.backend.resizes) record.resize = room.resize(pod.metadata.uid, shareOf({ ...pod, status: undefined }));
  const granted = typeof record.resize === "object" ? withoutResize(pod) : pod;
  const placement = {
    hostIP: home.hostIP,
    podIPs: record.facts?.podIPs ?? [home.hostIP],
    allocatable: home.allocatable,
  };
  const context = podContext(granted, {
    reader: effects.sources.readerFor(record),
    placement,
    podCIDRs: home.podCIDRs,
    takeAlone: (claim) => effects.claims.takeAlone(record, claim),
    signal: call.signal,
  });
  record.exists = true;
  // A deletion aborts the call but still waits for it, so that `stop` never overtakes the start that it must undo.
  await timed(record, "ensure", () =>
    withDeadline(callDeadlineMs, signal, () => home.backend.ensure(granted, context), call),
  );
  record.problem = undefined;
}

function reject(record: PodRecord, rejection: Cause, effects: SyncEffects): void {
  effects.event(record, { type: "Warning", ...rejection });
  record.facts = { containers: {}, failure: { ...rejection, message: `Pod was rejected: ${rejection.message}` } };
  record.stopped = true;
}

/** A pod that has a workload is never refused: the configuration may have changed since it started. */
function admit(record: PodRecord, pod: Pod, effects: SyncEffects): Problem | undefined {
  const { config, backend } = record.set.home;
  // Whoever can write a status could claim that the pod has started, so the backend is believed where it can tell.
  const isNew = !record.exists && (backend.list !== undefined || !record.hasStarted);
  const notServed = isNew ? whyNotServed(pod, config) : undefined;
  if (notServed) return { kind: "not-served", ...notServed };
  const missing = missingFeatures(pod, config.provider.type, supportsOf(record.set.home));
  const refusals = isNew ? missing.filter(({ otherwise }) => otherwise === "refuse") : [];
  if (refusals.length > 0) {
    return { kind: "refused", reason: "UnsupportedFeature", message: refusals.map((m) => m.message).join(" ") };
  }
  const adopted = !record.warned && !isNew;
  for (const { feature, message } of adopted ? [] : missing) {
    if (!record.warned?.includes(feature)) effects.event(record, { type: "Warning", reason: "FieldIgnored", message });
  }
  record.warned = missing.length > 0 ? missing.map(({ feature }) => feature) : none;
  return undefined;
}

async function stop(record: PodRecord, interrupt: AbortSignal, effects: SyncEffects): Promise<void> {
  if (record.stopped) return;
  effects.sources.release(record);
  const { backend } = record.set.home;
  if (record.exists || !backend.list) {
    for (const event of backend.ownEvents ? [] : stoppingEvents(record.knownFacts)) effects.event(record, event);
    const graceMs = Math.max(0, (record.killAt ?? 0) - performance.now());
    await timed(record, "stop", () =>
      withDeadline(graceMs + callDeadlineMs, interrupt, (signal) =>
        backend.stop(record.workload, { gracePeriodSeconds: Math.ceil(graceMs / 1000), pod: record.pod, signal }),
      ),
    );
  }
  record.stopped = true;
}

async function remove(record: PodRecord, effects: SyncEffects): Promise<void> {
  const { home, signal } = record.set;
  if (record.exists && record.completes && record.hasStarted && home.backend.list) {
    await effects.ended.add(record.workload.uid, record.knownFacts);
  }
  if (home.backend.remove && (record.exists || !home.backend.list)) {
    await timed(record, "remove", () =>
      withDeadline(callDeadlineMs, signal, (deadline) => home.backend.remove?.(record.workload, deadline)),
    );
  }
  effects.forget(record);
}

async function timed(
  { set }: PodRecord,
  call: "ensure" | "stop" | "remove",
  work: () => Promise<unknown>,
): Promise<void> {
  const began = performance.now();
  let failed = true;
  try {
    await work();
    failed = false;
  } finally {
    measured("backendCall", { entry: set.home.config.node, call, seconds: secondsSince(began), failed });
  }
}

/** By name, so that a provider needs no import of farlet to throw them. */
function problemOf(error: unknown): Problem {
  const { name, reason } = (error ?? {}) as { name?: string; reason?: string };
  const message = messageOf(error);
  if (name === "PodRefusedError") return { kind: "refused", reason: reason ?? "Refused", message };
  return { kind: "passing", reason: (name === "WaitingError" && reason) || "ProviderFailed", message };
}

function show(record: PodRecord, problem: Problem, effects: SyncEffects): void {
  const { kind, reason, message } = problem;
  if (message !== record.problem?.message) {
    const { namespace, name } = record.workload;
    const level = reason === "ProviderFailed" ? "warn" : "info";
    record.set.home.log[level]({ pod: `${namespace}/${name}`, reason, error: message }, "pod is held up");
  } else if (kind !== "passing") return;
  record.problem = problem;
  effects.event(record, { type: "Warning", reason, message });
}
