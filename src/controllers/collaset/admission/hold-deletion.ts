/**
 * Holds a pod's delete or eviction until the pod has drained. Nothing here deletes: the API server does, once the
 * request is let through, and after its own checks of rights and PodDisruptionBudgets.
 */

import { z } from "zod";
import {
  controllerOf,
  ignoreConflict,
  ignoreNotFound,
  Informer,
  isControlledBy,
  type Pod,
  podCondition,
  resources,
  selects,
} from "../../../exports/kube.ts";
import {
  type AdmissionVerdict,
  Changes,
  childController,
  type ControllerWebhook,
  silentLogger,
} from "../../../exports/sdk.ts";
import { collaSets } from "../api/collaset-kind.ts";
import { annotation, label, serviceGate } from "../api/keys.ts";
import { isLive, isReady, isTerminating, labelOf } from "../api/marks.ts";
import { settingsOf } from "../api/settings.ts";
import type { CollaSet } from "../api/types.ts";
import { trafficFinalizers } from "../lifecycle/advance.ts";
import { type DeletionRequest, deletionRequestOf, requestOperation } from "../lifecycle/deletion-request.ts";
import { operationIds, stepOf, timeOfStep } from "../lifecycle/operations.ts";
import { PodDraft } from "../plan/draft.ts";
import type { Caller } from "../sync/send.ts";

/** One call waits this long, and is then told to come again. */
const holdMs = 3200;
const longestPauseMs = 60_000;
/** A request lapses this long after its caller should have been back. `kubectl drain` asks every 5 s. */
const lapseMs = 10_000;
/** An extra pod must have time to start, also for a drainer that asks seldom. It makes up for one that waits in vain. */
const surgeLapseMs = 120_000;
/** A controller that does not take a request up must not keep the pod from being deleted. */
const controllerPatienceMs = 10_000;

const deleteOptions = z.object({
  gracePeriodSeconds: z.number().nullish(),
  dryRun: z.array(z.string()).nullish(),
  preconditions: z.object({ uid: z.string().nullish(), resourceVersion: z.string().nullish() }).nullish(),
});
const eviction = z.object({ deleteOptions: z.unknown().optional() });

interface Asked {
  type: DeletionRequest["type"];
  namespace: string;
  name: string | undefined;
  options: unknown;
}

function hasTraffic(pod: Pod, now: number): boolean {
  if (!isLive(pod) || labelOf(pod, label.control) !== "true" || !new PodDraft(pod).hasGate) return false;
  const isLeaving = operationIds(pod).some((id) => stepOf(pod, id, "preparing") !== undefined);
  return isReady(pod) || isLeaving || trafficFinalizers(pod).length > 0 || deletionRequestOf(pod, now) !== undefined;
}

/** The garbage collector comes only for the pods of a set that is going or gone. */
async function liveSetOf({ client, signal }: Caller, pod: Pod): Promise<CollaSet | undefined> {
  const owner = controllerOf(pod);
  if (owner?.kind !== collaSets.kind) return undefined;
  const set = await client.find(collaSets, { namespace: pod.metadata.namespace, name: owner.name }, { signal });
  return set && isControlledBy(pod, set) && !isTerminating(set) ? set : undefined;
}

/** The API server evicts no pod that has two budgets, nor one that is not Ready under a budget that asks for none. */
async function isEvictableWhenDrained({ client, signal }: Caller, { metadata }: Pod): Promise<boolean> {
  const { items } = await client.list(resources.podDisruptionBudgets, { namespace: metadata.namespace, signal });
  const [budget, another] = items.filter(({ spec }) => selects(spec?.selector, metadata.labels));
  if (!budget || another) return !another;
  const { spec, status } = budget;
  return spec?.unhealthyPodEvictionPolicy === "AlwaysAllow" || !status?.expectedPods || status.desiredHealthy > 0;
}

/** From when the request may go on, as far as is known. */
function dueAt(pod: Pod | undefined, set: CollaSet, now: number): number {
  if (!pod || !isLive(pod)) return 0;
  const drainedAt = timeOfStep(pod, requestOperation, "operate");
  if (drainedAt !== undefined) return drainedAt + settingsOf(set).scaleDelayMs;
  const isTakenUp = stepOf(pod, requestOperation, "operating") !== undefined;
  return isTakenUp ? Infinity : (deletionRequestOf(pod, now)?.since ?? Infinity) + controllerPatienceMs;
}

/** An eviction that waits for its turn is refused with no pause to keep, so that `kubectl drain` says why. */
function isQueued(pod: Pod, type: Asked["type"]): boolean {
  return type === "evict" && stepOf(pod, requestOperation, "pre-check") !== undefined;
}

/** The pauses between calls grow, so that a client's ten retries outlast five minutes. */
function pauseAfter(waitedMs: number): number {
  return Math.min(longestPauseMs, waitedMs / 2);
}

function renewed(pod: Pod, set: CollaSet, type: Asked["type"], now: number): DeletionRequest {
  const earlier = deletionRequestOf(pod, now);
  const since = earlier?.since ?? now;
  const answerAt = now + holdMs;
  const isDrained = stepOf(pod, requestOperation, "operate") !== undefined;
  const pauseMs = isQueued(pod, type) ? 0 : pauseAfter(answerAt - since);
  const backAt = isDrained ? Math.max(answerAt, dueAt(pod, set, now)) : answerAt + pauseMs;
  const graceMs = type === "evict" && settingsOf(set).maxSurge > 0 ? surgeLapseMs : lapseMs;
  const until = Math.max(earlier?.until ?? 0, Math.round(backAt) + graceMs);
  return { type: earlier?.type === "delete" ? "delete" : type, since, until };
}

/** Stores or renews the request. Gives the pod, unless it has gone. */
async function record(caller: Caller, first: Pod, set: CollaSet, type: Asked["type"]): Promise<Pod | undefined> {
  const { client, signal } = caller;
  let pod: Pod | undefined = first;
  while (pod?.metadata.uid === first.metadata.uid && isLive(pod)) {
    const draft = new PodDraft(pod);
    draft.setAnnotation(annotation.deletionRequest, JSON.stringify(renewed(pod, set, type, Date.now())));
    const stored = await client
      .update(resources.pods, draft.value, { signal })
      .catch(ignoreConflict)
      .catch(ignoreNotFound);
    if (stored) return stored;
    pod = await client.find(resources.pods, first.metadata, { signal });
  }
  return undefined;
}

/** Gives the pod as it is once it is due or gone, or at the deadline. */
async function follow(caller: Caller, first: Pod, set: CollaSet, deadline: number): Promise<Pod | undefined> {
  const { namespace, name, uid } = first.metadata;
  const [changes, ended] = [new Changes(), childController(caller.signal)];
  const onChange = (): void => changes.notify();
  const options = {
    namespace,
    fieldSelector: `metadata.name=${name}`,
    log: silentLogger,
    onChange,
    onDelete: onChange,
  };
  const informer = new Informer(caller.client, resources.pods, options);
  const current = (): Pod | undefined =>
    informer.hasSynced ? informer.values().find(({ metadata }) => metadata.uid === uid) : first;
  const leftMs = (): number => dueAt(current(), set, Date.now()) - Date.now();
  void informer.run(ended.signal);
  void informer.synced.then(onChange);
  await changes.until(
    () => leftMs() <= 0,
    () => Math.min(deadline, performance.now() + leftMs()),
    ended.signal,
  );
  ended.abort();
  return current();
}

function causeOf(pod: Pod, { status }: CollaSet): string {
  const lines = status?.conditions?.find(({ type }) => type === "Blocked")?.message?.split("; ") ?? [];
  const own = lines.find((line) => line.split(/[ ,:]+/).includes(pod.metadata.name));
  if (own) return own.slice(own.indexOf(": ") + 2);
  return stepOf(pod, requestOperation, "pre-check") ? "waits for its budgets and rules" : "is leaving service";
}

async function hold(caller: Caller, { type, namespace, name, options }: Asked): Promise<AdmissionVerdict> {
  const deadline = performance.now() + holdMs;
  const { gracePeriodSeconds, dryRun, preconditions } = deleteOptions.safeParse(options).data ?? {};
  // Taking the pod out of service would change its version.
  if (!name || gracePeriodSeconds === 0 || dryRun?.length || preconditions?.resourceVersion) return {};
  const found = await caller.client.find(resources.pods, { namespace, name }, caller);
  if (!found || (preconditions?.uid ?? found.metadata.uid) !== found.metadata.uid) return {};
  // farlet's own node controller deletes under a name that no condition of the webhook knows.
  const { status, reason } = podCondition(found, "DisruptionTarget") ?? {};
  if (status === "True" && reason === "DeletionByTaintManager") return {};
  const set = hasTraffic(found, Date.now()) ? await liveSetOf(caller, found) : undefined;
  if (!set || (type === "evict" && !(await isEvictableWhenDrained(caller, found)))) return {};

  const isDue = (pod: Pod): boolean => dueAt(pod, set, Date.now()) <= Date.now();
  // The API server asks again whenever the pod has changed meanwhile, so the last call must write nothing.
  if (isDue(found)) return {};
  const recorded = await record(caller, found, set, type);
  const pod = recorded && (await follow(caller, recorded, set, deadline));
  if (!pod || isDue(pod)) return {};
  const cause = causeOf(pod, (await liveSetOf(caller, pod).catch(() => undefined)) ?? set);
  const advice = type === "delete" ? ". It stays unless you ask again; --force deletes it at once" : "";
  const now = Date.now();
  const { since = now, until = 0 } = deletionRequestOf(pod, now) ?? {};
  const due = dueAt(pod, set, now);
  const backAt = Math.min(due < Infinity ? due : now + pauseAfter(now - since), until - lapseMs);
  const retryAfterSeconds = isQueued(pod, type) ? undefined : Math.max(1, Math.floor((backAt - now) / 1000));
  return {
    refusal: { code: 429, reason: "TooManyRequests", message: `pod ${name} ${cause}${advice}`, retryAfterSeconds },
  };
}

const controlPlane = [
  "system:kube-controller-manager",
  "system:kube-scheduler",
  ...["namespace-controller", "generic-garbage-collector", "pod-garbage-collector", "node-controller"].map(
    (name) => `system:serviceaccount:kube-system:${name}`,
  ),
];

export const deletionWebhooks: ControllerWebhook[] = [
  {
    name: "collaset-delete",
    resource: resources.pods,
    operations: ["DELETE"],
    matchLabels: { [label.control]: "true" },
    // What must never wait does not even come here, and so is not delayed while farlet is out of reach.
    matchConditions: {
      "one-pod": "has(request.name) && request.name != ''",
      running: "!has(oldObject.metadata.deletionTimestamp)",
      gated: `has(oldObject.spec.readinessGates) && oldObject.spec.readinessGates.exists(gate, gate.conditionType == '${serviceGate}')`,
      "not-forced": "!has(request.options.gracePeriodSeconds) || request.options.gracePeriodSeconds != 0",
      "any-version": "!has(request.options.preconditions) || !has(request.options.preconditions.resourceVersion)",
      "not-kubernetes": `!(request.userInfo.username in ${JSON.stringify(controlPlane)}) && !request.userInfo.username.startsWith('system:node:')`,
    },
    review: async ({ namespace, name, options, dryRun }, client, signal) =>
      dryRun ? {} : hold({ client, signal }, { type: "delete", namespace, name, options }),
  },
  {
    name: "collaset-evict",
    resource: resources.pods,
    subresource: "eviction",
    operations: ["CREATE"],
    // An eviction has none of its pod's labels.
    inNamespacesOf: collaSets,
    async review({ namespace, name, object, dryRun }, client, signal): Promise<AdmissionVerdict> {
      const options = eviction.safeParse(object).data?.deleteOptions;
      return dryRun ? {} : hold({ client, signal }, { type: "evict", namespace, name, options });
    },
  },
];
