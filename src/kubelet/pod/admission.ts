import type { ProviderConfig } from "../../config/config.ts";
import { fitsNode } from "../../kube/api/node-selector.ts";
import { isDaemonSetPod } from "../../kube/api/pods.ts";
import { whyForbidden } from "../../kube/api/sysctls.ts";
import type { Node, Pod } from "../../kube/api/types.ts";
import type { Backend, Cause, ResourceList } from "../../sdk/provider.ts";
import { features, isAmong, type Feature, type FeatureRule } from "../../sdk/provider/features.ts";
import { shortage } from "./node-room.ts";
import { shareOf, ShareSum } from "./share.ts";

export type Supports = readonly Feature[] | "everything";

export function supportsOf({ backend, name }: { backend: Backend; name: string }): Supports | undefined {
  return typeof backend.supports === "function" ? backend.supports(name) : backend.supports;
}

export interface MissingFeature {
  feature: string;
  otherwise: FeatureRule["otherwise"];
  /** Names the field. */
  message: string;
}

/** Why the operator does not want this pod on the provider's nodes, if so. */
export function whyNotServed(
  pod: Pod,
  { namespaces, daemonSets }: Pick<ProviderConfig, "namespaces" | "daemonSets">,
): Cause | undefined {
  const { metadata } = pod;
  if (namespaces && !namespaces.includes(metadata.namespace)) {
    return {
      reason: "NamespaceNotServed",
      message: `This node runs no pods of namespace ${metadata.namespace}: it is not among its provider's namespaces.`,
    };
  }
  if (!daemonSets && isDaemonSetPod(pod)) {
    return {
      reason: "DaemonSetNotServed",
      message: "This node runs no DaemonSet pods unless its provider sets daemonSets: true.",
    };
  }
  return undefined;
}

/** Why a pod that went round the scheduler could never have been placed here, in the kubelet's words. */
export function whyRejected(pod: Pod, node: Node | undefined, allocatable: ResourceList): Cause | undefined {
  if (pod.status?.conditions?.some(({ type }) => type === "PodScheduled")) return undefined;
  const tooLarge = shortage(shareOf(pod), new ShareSum(), allocatable);
  if (tooLarge) return tooLarge;
  const message = "Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector";
  return node && !fitsNode(pod.spec, node) ? { reason: "NodeAffinity", message } : undefined;
}

/** Why a kubelet rejects a pod that the scheduler has placed, in its words. */
export function whyUnfit(pod: Pod, node: Node | undefined, supports: Supports = []): Cause | undefined {
  const system = node?.metadata?.labels?.["kubernetes.io/os"];
  if (system && (pod.spec.os?.name ?? system) !== system) {
    return { reason: "PodOSNotSupported", message: "Failed to admit pod as the OS field doesn't match node OS" };
  }
  // A backend with all of `securityContext` has a kubelet of its own, which may allow more.
  const setsSafeOnes =
    supports !== "everything" && supports.includes("sysctls") && !supports.includes("securityContext");
  const forbidden = setsSafeOnes && whyForbidden(pod.spec);
  return forbidden ? { reason: "SysctlForbidden", message: `forbidden sysctl: ${forbidden}` } : undefined;
}

/** What the pod asks for and the backend lacks. */
export function missingFeatures(pod: Pod, providerType: string, supports: Supports = []): MissingFeature[] {
  if (supports === "everything") return [];
  return Object.entries(features).flatMap(([feature, rule]) => {
    const field = isAmong(supports, feature as Feature) ? undefined : rule.field(pod);
    if (!field) return [];
    const outcome = rule.otherwise === "refuse" ? "cannot be honoured" : "is ignored";
    const message = `${field} ${outcome}: this ${providerType} node does not support ${rule.summary}.`;
    return [{ feature, otherwise: rule.otherwise, message }];
  });
}
