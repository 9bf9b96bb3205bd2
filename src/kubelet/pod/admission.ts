import type { ProviderConfig } from "../../config/config.ts";
import type { Pod } from "../../kube/types.ts";
import type { Backend, Cause } from "../../provider.ts";
import { features, type Feature, type FeatureRule } from "../../provider/features.ts";

export interface MissingFeature {
  feature: string;
  otherwise: FeatureRule["otherwise"];
  /** Names the field. */
  message: string;
}

/** Why the operator does not want this pod on the provider's nodes, if so. */
export function whyNotServed(
  { metadata }: Pod,
  { namespaces, daemonSets }: Pick<ProviderConfig, "namespaces" | "daemonSets">,
): Cause | undefined {
  if (namespaces && !namespaces.includes(metadata.namespace)) {
    return {
      reason: "NamespaceNotServed",
      message: `This node runs no pods of namespace ${metadata.namespace}: it is not among its provider's namespaces.`,
    };
  }
  if (!daemonSets && metadata.ownerReferences?.some(({ kind, controller }) => controller && kind === "DaemonSet")) {
    return {
      reason: "DaemonSetNotServed",
      message: "This node runs no DaemonSet pods unless its provider sets daemonSets: true.",
    };
  }
  return undefined;
}

/** What the pod asks for and the backend lacks. */
export function missingFeatures(pod: Pod, providerType: string, supports: Backend["supports"] = []): MissingFeature[] {
  if (supports === "everything") return [];
  return Object.entries(features).flatMap(([feature, rule]) => {
    const field = supports.includes(feature as Feature) ? undefined : rule.field(pod);
    if (!field) return [];
    const outcome = rule.otherwise === "refuse" ? "cannot be honoured" : "is ignored";
    const message = `${field} ${outcome}: this ${providerType} node does not support ${rule.summary}.`;
    return [{ feature, otherwise: rule.otherwise, message }];
  });
}
