import { sameJson } from "../kube/api/equality.ts";
import { entryLabel, nodeNameLabel } from "../kube/api/nodes.ts";
import { isDaemonSetPod } from "../kube/api/pods.ts";
import { tolerates } from "../kube/api/taints.ts";
import type { ObjectMeta, PodSpec, Taint, Toleration } from "../kube/api/types.ts";
import { defaultPartitionLabel, isDefaultPartition, type Destination } from "./destination.ts";
import { additions, type Addition } from "./json-patch.ts";

/** A pod that is being created may have no name or UID yet. */
export interface NewPod {
  metadata?: ObjectMeta;
  spec?: Partial<PodSpec>;
}

const hostnameLabel = "kubernetes.io/hostname";
const preferences = ["spec", "affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution"];
/** The least weight, so that the pod's own preferences count for more. Alone, it counts as much as any other would. */
const defaultPartition = {
  weight: 1,
  preference: { matchExpressions: [{ key: defaultPartitionLabel, operator: "In", values: ["true"] }] },
};

function belongsToItsNode(pod: NewPod): boolean {
  return isDaemonSetPod(pod) || "kubernetes.io/config.mirror" in (pod.metadata?.annotations ?? {});
}

function missingTolerations(own: readonly Toleration[], taints: readonly Taint[]): Toleration[] {
  const all = [...own];
  for (const taint of taints) {
    const { key, value, effect } = taint;
    if (!all.some((toleration) => tolerates(toleration, taint))) all.push({ key, operator: "Equal", value, effect });
  }
  return all.slice(own.length);
}

/** What sends a pod to the destination. It only adds, so all that the pod asks for still holds. */
export function mutatePod(pod: NewPod, { entry, nodes, node, taints }: Destination): Addition[] {
  const { nodeName, nodeSelector = {}, tolerations = [], affinity } = pod.spec ?? {};
  const goesElsewhere = nodeName
    ? !nodes.some(({ name }) => name === nodeName)
    : (nodeSelector[entryLabel] ?? entry) !== entry;
  if (goesElsewhere || belongsToItsNode(pod)) return [];

  const values = missingTolerations(tolerations, taints).map((toleration): [string[], unknown] => [
    ["spec", "tolerations", "-"],
    toleration,
  ]);
  // A node refuses a pod whose selector it does not match, so one that has its node gets none.
  if (nodeName) return additions(pod, values);

  const ownLabel = node?.labels[nodeNameLabel] ? nodeNameLabel : hostnameLabel;
  const selector = { [entryLabel]: entry, [ownLabel]: node?.labels[ownLabel] };
  for (const [key, value] of Object.entries(selector)) {
    if (value !== undefined && !(key in nodeSelector)) values.push([["spec", "nodeSelector", key], value]);
  }
  const preferred = affinity?.nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? [];
  if (!node && nodes.some(isDefaultPartition) && !preferred.some((term) => sameJson(term, defaultPartition))) {
    values.push([[...preferences, "-"], defaultPartition]);
  }
  return additions(pod, values);
}
