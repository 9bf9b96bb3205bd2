import type { ProviderConfig } from "../../config/config.ts";
import { asLabelValue } from "../../kube/api/names.ts";
import { azureManagedLabel, entryLabel, providerLabel, noLoadBalancersLabel } from "../../kube/api/nodes.ts";
import type { Node, Taint } from "../../kube/api/types.ts";
import { managedAnnotation, mergeList, mergeMap, readManagedKeys, type ManagedKeys } from "./managed-keys.ts";
import { capacityOf, ourConditions, systemInfo, type NodeInputs } from "./node-status.ts";

export function usualTaint(providerType: string): Taint {
  return { key: "virtual-kubelet.io/provider", value: providerType, effect: "NoSchedule" };
}

export function taintKey({ key, effect }: Taint): string {
  return `${key}:${effect}`;
}

/** Whether a Node is a real kubelet's, which we must not take over even while it is down. */
export function belongsToKubelet({ metadata: { labels = {} } = {}, status }: Node): boolean {
  const virtual = providerLabel in labels || labels["type"] === "virtual-kubelet";
  const kubeletVersion = status?.nodeInfo?.kubeletVersion ?? "";
  return !virtual && kubeletVersion !== "" && !kubeletVersion.includes("farlet");
}

/** Taints by which controllers tell of a Node's state or of its removal. They set them again where they still hold. */
const passingTaint = /^(node\.(cloudprovider\.)?kubernetes\.io\/|karpenter\.sh\/disrupt)|ClusterAutoscaler$/;

/** What a deleted Node comes back with: its cordon, and the labels, annotations, taints and resources that it was given. */
export function nodeToRestore({ metadata, spec, status }: Node): Node {
  // Those of farlet's controllers are about the object that has gone.
  const annotations = Object.entries(metadata?.annotations ?? {}).filter(
    ([key]) => key === managedAnnotation || !key.startsWith("farlet.io/"),
  );
  return {
    metadata: { labels: metadata?.labels, annotations: Object.fromEntries(annotations) },
    spec: { unschedulable: spec?.unschedulable, taints: spec?.taints?.filter(({ key }) => !passingTaint.test(key)) },
    status: { capacity: status?.capacity },
  };
}

/** `stored` with the labels, annotations and taints that it should have. Those of others survive. */
export function nodeObject(
  stored: Node | undefined,
  inputs: NodeInputs,
  config: Pick<ProviderConfig, "node" | "labels" | "taints">,
): Node {
  const { description, providerType } = inputs;
  const { operatingSystem, architecture } = systemInfo(inputs);
  const labels = {
    "kubernetes.io/hostname": asLabelValue(description.name),
    "kubernetes.io/os": operatingSystem,
    "kubernetes.io/arch": architecture,
    [noLoadBalancersLabel]: "true",
    [azureManagedLabel]: "false",
    type: "virtual-kubelet",
    ...description.labels,
    ...config.labels,
    ...inputs.passage?.labels,
    [providerLabel]: providerType,
    [entryLabel]: asLabelValue(config.node),
  };
  const taints = (config.taints ?? description.taints ?? [usualTaint(providerType)]).map((taint): Taint => {
    const timeAdded = stored?.spec?.taints?.find((other) => taintKey(other) === taintKey(taint))?.timeAdded;
    return { timeAdded, ...taint };
  });
  const before = readManagedKeys(stored);
  const managed: ManagedKeys = {
    version: 1,
    labels: Object.keys(labels),
    annotations: Object.keys(description.annotations ?? {}),
    taints: taints.map(taintKey),
    conditions: ourConditions(inputs).map(({ type }) => type),
    resources: Object.keys(capacityOf(description)),
  };
  const annotations = { ...description.annotations, [managedAnnotation]: JSON.stringify(managed) };
  return {
    apiVersion: "v1",
    kind: "Node",
    ...stored,
    metadata: {
      ...stored?.metadata,
      name: description.name,
      labels: mergeMap(stored?.metadata?.labels, before.labels, labels),
      annotations: mergeMap(stored?.metadata?.annotations, before.annotations, annotations),
    },
    spec: { ...stored?.spec, taints: mergeList(stored?.spec?.taints, before.taints, taints, taintKey) },
  };
}
