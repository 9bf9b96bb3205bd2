// `farlet/kube`: Kubernetes's objects, the API client, and the informers and queues on top of it.

export { isOlderVersion, sameJson, sameMap } from "../kube/api/equality.ts";
export {
  ApiError,
  ignoreConflict,
  ignoreForbidden,
  ignoreNotFound,
  isConflict,
  isForbidden,
  isNotFound,
  NetworkError,
} from "../kube/api/errors.ts";
export { goJson } from "../kube/api/go-json.ts";
export { formatSelector, type LabelSelector, selects } from "../kube/api/label-selector.ts";
export { asLabelValue, isDnsLabel, isDnsSubdomain, isLabelKey, isLabelValue, simplified } from "../kube/api/names.ts";
export { meetsRequirement } from "../kube/api/node-selector.ts";
export {
  defaultClassAnnotation,
  entryLabel,
  nodeCondition,
  nodeNameLabel,
  nodeReference,
  podCIDRsOf,
  podsServingCondition,
  providerLabel,
  takesJobsCondition,
} from "../kube/api/nodes.ts";
export type { Schema } from "../kube/api/openapi.ts";
export * as openapi from "../kube/api/openapi.ts";
export {
  controllerOf,
  controllerReference,
  isControlledBy,
  managedByFarlet,
  objectReference,
  referenceTo,
} from "../kube/api/owners.ts";
export { podField } from "../kube/api/pod-field.ts";
export { inUnits, podRequest } from "../kube/api/pod-requests.ts";
export {
  allContainers,
  allContainerStatuses,
  closedGates,
  deadlineExceeded,
  gateConditions,
  hasStarted,
  isAboutResize,
  isDaemonSetPod,
  isSidecar,
  isTerminal,
  podCondition,
  podReference,
  restartsAfterExit,
} from "../kube/api/pods.ts";
export { awaitsVolume, provisionedVolume, volumeNameOf } from "../kube/api/provisioning.ts";
export { formatQuantity, isQuantity, parseQuantity } from "../kube/api/quantity.ts";
export type { ObjectRef, Resource } from "../kube/api/resources.ts";
export * as resources from "../kube/api/resources.ts";
export { tolerates } from "../kube/api/taints.ts";
export { timestamp } from "../kube/api/time.ts";
export type * from "../kube/api/types.ts";
export { KubeClient, type RequestOptions } from "../kube/client/client.ts";
export { readClusterId } from "../kube/client/cluster-id.ts";
export { loadConnection } from "../kube/client/connection/load.ts";
export { connectionWithToken } from "../kube/client/connection/with-token.ts";
export { defineKind, isServed, requireKind } from "../kube/client/custom-resources.ts";
export { kindsInNamespaces } from "../kube/client/discovery.ts";
export { podLog } from "../kube/client/pod-log.ts";
export { missingRights, right, type Right, someOf } from "../kube/client/rights.ts";
export { forwardPort, runCommand } from "../kube/client/streams/pod-streams.ts";
export { LineSplitter } from "../kube/client/transport/line-splitter.ts";
export { type EventInput, EventRecorder } from "../kube/runtime/event-recorder.ts";
export { FailureLog } from "../kube/runtime/failure-log.ts";
export { Informer, type InformerOptions } from "../kube/runtime/informer.ts";
export { ObjectReconciler } from "../kube/runtime/object-reconciler.ts";
export { nodeLeaseNamespace } from "../kube/runtime/lease.ts";
export { ObjectCache, type Subscriber } from "../kube/runtime/object-cache.ts";
export { restoreSince } from "../kube/runtime/restores.ts";
export { RateLimitedTimedQueue, type TryOutcome } from "../kube/runtime/timed-queue.ts";
export { logRetry, WorkQueue } from "../kube/runtime/work-queue.ts";
export { writersOf } from "../kube/api/managed-fields.ts";
