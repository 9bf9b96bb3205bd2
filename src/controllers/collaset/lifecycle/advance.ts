/** Moves a pod out of service and back, for whichever controller operates on it. No webhook has a part. */

import { z } from "zod";
import { type Pod, podCondition, selects, type Service } from "../../../exports/kube.ts";
import { parseJson } from "../../../exports/sdk.ts";
import { annotation, finalizer, label, serviceGate } from "../api/keys.ts";
import { hasLabel, isReady, triggerOf } from "../api/marks.ts";
import type { PodDraft } from "../plan/draft.ts";
import { deletionRequestOf, requestOperation } from "./deletion-request.ts";
import { deleteOperation, labelTime, Operation, operationIds, returnSteps, syncPermissions } from "./operations.ts";
import type { Blocker } from "./rules.ts";

export interface LifecycleContext {
  readonly now: number;
  readonly minReadyMs: number;
  readonly services: readonly Service[];
  /** Asks whether the pod may leave service. Undefined is a yes, and the pod then counts as gone. */
  leave(pod: PodDraft, isUnbudgeted: boolean): Blocker | undefined;
  mayReturn(pod: PodDraft): Blocker | undefined;
  block(pod: string, blocker: Blocker): void;
  wakeAt(time: number): void;
  /** Whether the pod is on a Ready node of a farlet. A kubelet may undo a Ready condition that it did not write. */
  isOnOwnNode(pod: PodDraft): boolean;
}

/** Endpoints follow the Ready condition, which the node writes. A node that is silent must not hold an operation. */
const nodePatienceMs = 5000;
/** For a Service's proxies to follow its endpoints, which kube-proxy does once a second, and for short requests to end. */
const proxyLagMs = 2000;

const expectations = z.object({ expectedFinalizers: z.record(z.string(), z.string()).nullish() });

/** What cooperating controllers have yet to do before the pod is in service. */
function awaitedTraffic({ metadata }: Pod, services: readonly Service[]): Blocker | undefined {
  const text = metadata.annotations?.[annotation.availableConditions];
  if (!text) return undefined;
  const parsed = expectations.safeParse(parseJson(text)).data;
  if (!parsed) {
    const form = '{"expectedFinalizers": {KEY: FINALIZER}}';
    return { reason: "ExpectedFinalizer", message: `the annotation ${annotation.availableConditions} is not ${form}` };
  }
  const isVoid = (key: string): boolean =>
    key.startsWith("Service/") &&
    !services.some(
      (service) =>
        key === `Service/${metadata.namespace}/${service.metadata?.name}` &&
        selects({ matchLabels: service.spec?.selector }, metadata.labels),
    );
  const missing = Object.entries(parsed.expectedFinalizers ?? {})
    .filter(([key, name]) => !metadata.finalizers?.includes(name) && !isVoid(key))
    .map(([, name]) => name);
  if (missing.length === 0) return undefined;
  return { reason: "ExpectedFinalizer", message: `waits for the finalizer ${missing.join(", ")} to be added` };
}

export function trafficFinalizers({ metadata }: Pod): string[] {
  return (metadata.finalizers ?? []).filter((name) => name.startsWith(finalizer.trafficPrefix));
}

/** When no Service sends requests any more to a pod whose gate has closed. */
function quietAt(pod: Pod, since: number, services: readonly Service[]): number {
  const latest = since + nodePatienceMs;
  const isEndpoint = services.some(
    ({ spec }) =>
      Object.keys(spec?.selector ?? {}).length > 0 && selects({ matchLabels: spec?.selector }, pod.metadata.labels),
  );
  if (!isEndpoint) return isReady(pod) ? latest : 0;
  // The stored time was rounded down, and is by the node's clock.
  const leftAt = isReady(pod) ? latest : Date.parse(podCondition(pod, "Ready")?.lastTransitionTime ?? "") + 1000 || 0;
  return Math.min(Math.max(since, leftAt), latest) + proxyLagMs;
}

function isDrained(pod: PodDraft, since: number, context: LifecycleContext): boolean {
  const holding = trafficFinalizers(pod.value);
  if (holding.length > 0) {
    const message = `waits for the finalizer ${holding.join(", ")} to be removed`;
    context.block(pod.name, { reason: "TrafficFinalizer", message });
    return false;
  }
  if (!pod.hasGate) return true;
  if (pod.gate !== "False") return false;
  const dueAt = quietAt(pod.stored, since, context.services);
  if (context.now >= dueAt) return true;
  context.wakeAt(dueAt);
  return false;
}

function leave(pod: PodDraft, operation: Operation, context: LifecycleContext): void {
  const { now } = context;
  operation.drop(...returnSteps);
  // As everywhere in Kubernetes, a plain delete asks no budget.
  const isUnbudgeted = operation.id === requestOperation && operation.type === "delete";
  const blocker = operation.isPermitted ? undefined : context.leave(pod, isUnbudgeted);
  if (blocker) {
    operation.reach("pre-check", now);
    return context.block(pod.name, blocker);
  }
  operation.drop("pre-check");
  operation.reach("pre-checked", now);
  if (operation.has("operate")) return;
  operation.reach("preparing", now);
  if (!isDrained(pod, operation.timeOf("preparing") ?? now, context)) return;
  operation.drop("preparing");
  operation.reach("operate", now);
}

function returnToService(pod: PodDraft, operation: Operation, context: LifecycleContext): void {
  if (operation.has("operate")) operation.turn(context.now);
  if (operation.has("completing")) return;
  const blocker = context.mayReturn(pod);
  if (blocker) {
    operation.reach("post-check", context.now);
    return context.block(pod.name, blocker);
  }
  operation.drop("post-check");
  operation.reach("post-checked", context.now);
  operation.reach("completing", context.now);
}

function markAvailable(pod: PodDraft, context: LifecycleContext): void {
  if (pod.hasGate && podCondition(pod.expected, serviceGate)?.status !== "True") return;
  const readyAt = Date.parse(podCondition(pod.expected, "Ready")?.lastTransitionTime ?? "") || 0;
  const availableAt = context.minReadyMs > 0 ? readyAt + context.minReadyMs : 0;
  if (context.now < availableAt) return context.wakeAt(availableAt);
  pod.setLabel(label.available, labelTime(context.now));
  pod.setLabel(label.creating, undefined);
  pod.setLabel(label.completing, undefined);
}

/** Takes every step that is possible now. Calling it again on the same draft is safe. */
export function advance(pod: PodDraft, context: LifecycleContext): void {
  const present = (): Operation[] => operationIds(pod.value).map((id) => new Operation(pod, id));
  for (const operation of present()) {
    const isOperating = operation.has("operating");
    const isAbandoned = !isOperating && !operation.has("operate") && !operation.has("operated");
    if (isAbandoned || operation.has("undo-operation-type")) operation.clear();
    else if (isOperating) leave(pod, operation, context);
  }
  let operations = present();
  if (!operations.some((one) => one.has("operating"))) for (const one of operations) returnToService(pod, one, context);
  syncPermissions(pod, context.now);

  const isOut = operations.some((one) => one.isPermitted || one.has("post-check"));
  const isMarked = hasLabel(pod.value, label.available);
  const awaited = isOut || isMarked ? undefined : awaitedTraffic(pod.value, context.services);
  const isReturning = operations.some((one) => one.has("completing"));
  if (awaited && (isReturning || isReady(pod.stored))) context.block(pod.name, awaited);
  if (!isOut && !awaited) for (const one of operations) if (one.has("completing")) one.clear();
  operations = present();
  if (operations.length === 0) pod.setLabel(label.preparingToDelete, undefined);

  const staysOffline = hasLabel(pod.value, label.stayOffline);
  if (isOut || !staysOffline || isReturning) pod.setGate(!isOut, context.now, context.isOnOwnNode(pod));
  if (staysOffline && !isMarked)
    context.block(pod.name, { reason: "StayOffline", message: `has the label ${label.stayOffline}` });
  if (isOut || !isReady(pod.expected)) pod.setLabel(label.available, undefined);
  else if (!isMarked && !awaited && !staysOffline) markAvailable(pod, context);
}

/** For a pod that has ended or is being deleted. The controllers that send it traffic are told to let it go. */
export function withdraw(pod: PodDraft, now: number): void {
  pod.setLabel(label.available, undefined);
  if (trafficFinalizers(pod.value).length === 0) return;
  const operation = new Operation(pod, deleteOperation);
  operation.begin("delete", true, now);
  operation.drop("pre-check");
  operation.reach("pre-checked", now);
  if (!operation.has("operate")) operation.reach("preparing", now);
  syncPermissions(pod, now);
}

/** Takes a pod out of service for as long as someone asks the API server to delete it. That alone deletes it. */
function followRequest(pod: PodDraft, context: LifecycleContext): void {
  const operation = new Operation(pod, requestOperation);
  const request = deletionRequestOf(pod.value, context.now);
  if (request) {
    operation.begin(request.type, true, context.now);
    return context.wakeAt(request.until);
  }
  pod.setAnnotation(annotation.deletionRequest, undefined);
  if (operation.has("operating")) operation.clear();
}

/** Deletes a pod that has the label `to-delete`, with no delay, and undoes that if the label goes. */
export function serveDeletion(pod: PodDraft, context: LifecycleContext): void {
  const operation = new Operation(pod, deleteOperation);
  if (triggerOf(pod.value, "toDelete") !== undefined) operation.begin("delete", true, context.now);
  else if (operation.has("operating")) operation.clear();
  followRequest(pod, context);
  advance(pod, context);
  if (!operation.has("operate")) return;
  pod.delete("ScaleIn", { type: "Normal", reason: "PodDeleted", message: `Deleted pod ${pod.name}` });
}
