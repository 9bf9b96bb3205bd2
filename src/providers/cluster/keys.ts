/** What marks an object in the remote cluster as ours, and says where it came from. */

import type { LabelSelector, ObjectMeta } from "../../exports/kube.ts";
import { shortHash } from "../../exports/sdk.ts";

export const prefix = "cluster.farlet.io/";

/** A label on all that we make there. It names one node of one home. It finds our objects, and proves nothing. */
export const originLabel = `${prefix}origin`;

export function originOf(clusterId: string, node: string): string {
  return shortHash(`${clusterId} ${node}`);
}

/** Narrows a selector from home to our pods there. */
export function selectOurPods(selector: LabelSelector, origin: string): LabelSelector {
  return { ...selector, matchLabels: { ...selector.matchLabels, [originLabel]: origin } };
}

/** Annotations there: of the object at home. */
export const homeUid = `${prefix}uid`;
export const homeNamespace = `${prefix}namespace`;

/** Whether an object at home has asked not to be copied. Liqo's key counts too. */
export function optsOut({ annotations = {} }: ObjectMeta = {}): boolean {
  return [`${prefix}skip`, "liqo.io/skip-reflection"].some(
    (key) => (annotations[key] ?? "false").toLowerCase() !== "false",
  );
}

/** The remote cluster has a ConfigMap of this name in every namespace. */
export const rootCaName = "kube-root-ca.crt";

/** A label of a volume that `farlet move-claim` moves, and of the move's own pods and claims. */
export const moveKey = `${prefix}move`;
