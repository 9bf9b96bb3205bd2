/** Where a pod runs in the remote cluster: by the operator's keys, and by those of its own rules that mean the same there. */

import {
  meetsRequirement,
  type Node,
  type NodeSelectorRequirement,
  type NodeSelectorTerm,
  type Pod,
  type PodAffinity,
  type PodAffinityTerm,
  type PodSpec,
  sameJson,
  tolerates,
  type TopologySpreadConstraint,
} from "../../../exports/kube.ts";
import { selectOurPods } from "../keys.ts";
import type { ClusterOptions } from "../options.ts";

export interface PlacementView {
  origin: string;
  /** The host name of the node at home. */
  node: string;
  options: Pick<ClusterOptions, "remoteNodeSelector" | "remoteTolerations">;
  /** None where farlet may not list them. */
  nodes: readonly Node[];
  remoteNameOf(this: void, namespace: string): string | undefined;
}

export interface Placement {
  /** Replaces these fields of the pod's own. */
  spec: Partial<PodSpec>;
  /** For each rule that does not hold there, its field and the reason. */
  leftBehind: string[];
}

interface Draft extends PlacementView {
  pod: Pod;
  /** The labels of the remote nodes that `remoteNodeSelector` admits. */
  labels(): Record<string, string>[];
  /** Gives the empty list, for `flatMap`. */
  leave(this: void, field: string, why: string): [];
}

const hostname = "kubernetes.io/hostname";
const unmet = "no remote node is known to meet it";
const everywhere = ["kubernetes.io/os", "kubernetes.io/arch"];

/** The labels of nodes that stand for yet another cluster. */
const onward = { "farlet.io/provider": "cluster", "liqo.io/type": "virtual-node" };

export function isClusterNode(labels: Record<string, string>): boolean {
  return Object.entries(onward).some(([key, value]) => labels[key] === value);
}

export function isSelected(
  labels: Record<string, string>,
  { remoteNodeSelector = {} }: PlacementView["options"],
): boolean {
  return !isClusterNode(labels) && Object.entries(remoteNodeSelector).every(([key, value]) => labels[key] === value);
}

/** Such a rule chose this node at home, and has done its work. */
function namesTheNode(key: string): boolean {
  return key === hostname || key === "type" || key.startsWith("farlet.io/");
}

function holdsInRemote(rule: NodeSelectorRequirement, draft: Draft): boolean {
  if (everywhere.includes(rule.key) || meetsRequirement(rule, undefined)) return true;
  return draft.labels().some((labels) => meetsRequirement(rule, labels[rule.key]));
}

function nodeAffinity(draft: Draft): NonNullable<PodSpec["affinity"]>["nodeAffinity"] {
  const own = draft.pod.spec.affinity?.nodeAffinity;
  const aboutLabels = ({ matchExpressions = [] }: NodeSelectorTerm): NodeSelectorRequirement[] =>
    matchExpressions.filter(({ key }) => !namesTheNode(key));
  const notOnward = Object.entries(onward).map(([key, value]) => ({ key, operator: "NotIn", values: [value] }));
  const terms = (own?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? []).filter(
    ({ matchExpressions = [] }) =>
      matchExpressions.every((rule) => rule.key !== hostname || meetsRequirement(rule, draft.node)),
  );
  // One term is enough, so one that was loosened would let the pod past those that can be met.
  const whole = terms.filter((term) => aboutLabels(term).every((rule) => holdsInRemote(rule, draft)));
  const required = ([whole, terms].find(({ length }) => length > 0) ?? [{}]).map((term) => {
    const carried = aboutLabels(term).flatMap((rule) =>
      holdsInRemote(rule, draft) ? rule : draft.leave(`nodeAffinity for ${rule.key}`, unmet),
    );
    return { matchExpressions: [...carried, ...notOnward] };
  });
  const preferred = own?.preferredDuringSchedulingIgnoredDuringExecution?.flatMap(({ weight, preference }) => {
    const matchExpressions = aboutLabels(preference);
    return matchExpressions.length > 0 ? { weight, preference: { matchExpressions } } : [];
  });
  return {
    requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: required },
    preferredDuringSchedulingIgnoredDuringExecution: preferred,
  };
}

function podTerm(term: PodAffinityTerm, field: string, draft: Draft): PodAffinityTerm[] {
  const { labelSelector, namespaces, namespaceSelector, topologyKey } = term;
  if (!sameJson(namespaceSelector, {})) return draft.leave(field, "namespaces have other labels there");
  const there = namespaces?.flatMap((name) => draft.remoteNameOf(name) ?? []);
  if (namespaces?.length && !there?.length && !namespaceSelector)
    return draft.leave(field, "its namespaces are not among remoteNamespaces");
  // The API server at home has merged `matchLabelKeys` and `mismatchLabelKeys` into the selector.
  const ours = labelSelector && selectOurPods(labelSelector, draft.origin);
  return [{ labelSelector: ours, namespaces: there, namespaceSelector, topologyKey }];
}

function podAffinity(field: "podAffinity" | "podAntiAffinity", draft: Draft): PodAffinity | undefined {
  const own = draft.pod.spec.affinity?.[field];
  if (!own) return undefined;
  const required = own.requiredDuringSchedulingIgnoredDuringExecution?.flatMap((term) =>
    field === "podAffinity" && term.topologyKey !== hostname
      ? draft.leave(`${field} by ${term.topologyKey}`, "the pods that it asks for may run at home")
      : podTerm(term, field, draft),
  );
  const preferred = own.preferredDuringSchedulingIgnoredDuringExecution?.flatMap(({ weight, podAffinityTerm: term }) =>
    podTerm(term, field, draft).map((podAffinityTerm) => ({ weight, podAffinityTerm })),
  );
  return {
    requiredDuringSchedulingIgnoredDuringExecution: required,
    preferredDuringSchedulingIgnoredDuringExecution: preferred,
  };
}

function spread(constraint: TopologySpreadConstraint, draft: Draft): TopologySpreadConstraint[] {
  const { labelSelector, matchLabelKeys = [], minDomains = 1, ...rest } = constraint;
  const { topologyKey, whenUnsatisfiable } = rest;
  const field = `topologySpreadConstraints by ${topologyKey}`;
  const hasKey = (): boolean => topologyKey === hostname || draft.labels().some((labels) => topologyKey in labels);
  if (whenUnsatisfiable === "DoNotSchedule" && !hasKey())
    return draft.leave(field, "no remote node is known to have that label");
  if (minDomains > 1) draft.leave(`minDomains of ${field}`, "it counts the domains at home");
  const own = Object.entries(draft.pod.metadata.labels ?? {}).filter(([key]) => matchLabelKeys.includes(key));
  const matchLabels = { ...labelSelector?.matchLabels, ...Object.fromEntries(own) };
  const ours = labelSelector && selectOurPods({ ...labelSelector, matchLabels }, draft.origin);
  // A node that our pods may not use would count as an empty domain for ever.
  return [{ ...rest, labelSelector: ours, nodeTaintsPolicy: "Honor", nodeAffinityPolicy: "Honor" }];
}

/** The operator alone says which of the remote's taints our pods pass, and whom they go before. */
function leavePrivileges({ pod: { spec }, nodes, options, leave }: Draft): void {
  if (spec.priorityClassName) leave("priorityClassName", "the remote has its own classes");
  if ((spec.schedulerName ?? "default-scheduler") !== "default-scheduler")
    leave("schedulerName", "the remote's own scheduler places the pod");
  for (const taint of nodes.flatMap((node) => node.spec?.taints ?? [])) {
    const [requested, granted] = [spec.tolerations ?? [], options.remoteTolerations].map((list) =>
      list.some((toleration) => tolerates(toleration, taint)),
    );
    if (requested && !granted && !taint.key.startsWith("node.kubernetes.io/"))
      leave(`tolerations for ${taint.key}`, "remoteTolerations does not list it");
  }
}

export function placement(pod: Pod, view: PlacementView): Placement {
  const { options, nodes } = view;
  const leftBehind = new Set<string>();
  const draft: Draft = {
    ...view,
    pod,
    labels: () => nodes.map(({ metadata }) => metadata?.labels ?? {}).filter((labels) => isSelected(labels, options)),
    leave: (field, why) => (leftBehind.add(`${field} is left behind in the remote cluster: ${why}.`), []),
  };
  leavePrivileges(draft);
  const selected = Object.entries(pod.spec.nodeSelector ?? {}).filter(([key, value]) => {
    if (namesTheNode(key) || options.remoteNodeSelector?.[key] === value) return false;
    if (holdsInRemote({ key, operator: "In", values: [value] }, draft)) return true;
    // A label that only this node is known to have was meant to choose it.
    if (nodes.length === 0) draft.leave(`nodeSelector for ${key}`, unmet);
    return false;
  });
  const spec = {
    nodeName: undefined,
    nodeSelector: { ...Object.fromEntries(selected), ...options.remoteNodeSelector },
    tolerations: options.remoteTolerations,
    affinity: {
      nodeAffinity: nodeAffinity(draft),
      podAffinity: podAffinity("podAffinity", draft),
      podAntiAffinity: podAffinity("podAntiAffinity", draft),
    },
    topologySpreadConstraints: pod.spec.topologySpreadConstraints?.flatMap((one) => spread(one, draft)),
    schedulerName: undefined,
    schedulingGates: undefined,
    priority: undefined,
    priorityClassName: undefined,
    preemptionPolicy: undefined,
    overhead: undefined,
  };
  return { spec, leftBehind: [...leftBehind] };
}
