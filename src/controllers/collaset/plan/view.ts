/** What the decisions see. */

import {
  controllerOf,
  type Pod,
  type Resource,
  resources,
  type Service,
  type StorageClass,
} from "../../../exports/kube.ts";
import { grouped, obtain } from "../../../exports/sdk.ts";
import { collaSets, resourceContexts } from "../api/collaset-kind.ts";
import { podDecorations } from "../api/decoration-kind.ts";
import { operationJobs } from "../api/job-kind.ts";
import { podTransitionRules } from "../api/rule-kind.ts";
import { contextNameOf } from "../api/settings.ts";
import type * as api from "../api/types.ts";
import type { Reply } from "../rule-webhook/question.ts";

interface Objects {
  sets: api.CollaSet;
  contexts: api.ResourceContext;
  decorations: api.PodDecoration;
  rules: api.PodTransitionRule;
  jobs: api.OperationJob;
  revisions: api.Revision;
  /** Only those with the control label, like the claims. */
  pods: Pod;
  claims: api.Claim;
  budgets: api.DisruptionBudget;
  services: Service & api.Stored;
  storageClasses: StorageClass & api.Stored;
  /** The one that is looked at. */
  namespaces: api.Stored;
}

export type Kind = keyof Objects;

/** One namespace. It may lag behind the cluster, but never behind the controller's own writes. */
export type View = { readonly [K in Kind]: readonly Objects[K][] } & {
  /** Whether a farlet serves the node, and it is Ready. */
  isOwnNode(name: string): boolean;
  /** What a rule's webhook has last said to the question with this key. */
  replyTo(key: string): Reply | undefined;
};

export const kinds: Record<Kind, Resource<unknown>> = {
  sets: collaSets,
  contexts: resourceContexts,
  decorations: podDecorations,
  rules: podTransitionRules,
  jobs: operationJobs,
  revisions: resources.controllerRevisions,
  pods: resources.pods,
  claims: resources.persistentVolumeClaims,
  budgets: resources.podDisruptionBudgets,
  services: resources.services,
  storageClasses: resources.storageClasses,
  namespaces: resources.namespaces,
};

const byController = new WeakMap<View, Map<string, Pod[]>>();

/** All that a set controls, in any state. */
export function podsOf(view: View, { metadata }: api.CollaSet): Pod[] {
  const groups = obtain(byController, view, () => grouped(view.pods, (pod) => [controllerOf(pod)?.uid]));
  return groups.get(metadata.uid) ?? [];
}

export function contextOf({ contexts }: View, set: api.CollaSet): api.ResourceContext | undefined {
  return contexts.find(({ metadata }) => metadata.name === contextNameOf(set));
}
