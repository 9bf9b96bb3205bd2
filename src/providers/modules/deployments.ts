/** What module Deployments mean for a base that starts, and for their own replicas. */

import { type Deployment, type Node, nodeCondition } from "../../exports/kube.ts";
import type { BaseMetadata, InstallRequest } from "../../exports/sdk.ts";
import { labelKeys, labelValue, recordedBase } from "./base-node.ts";
import { versionInEnv } from "./claim.ts";
import type { LedgerEntry } from "./ledger.ts";

const prefix = "virtual-kubelet.koupleless.io/";

/** The value of a base's label that a Deployment asks for, wherever it says so. */
function wanted({ metadata, spec }: Deployment, key: string): string[] | undefined {
  const pod = spec?.template.spec;
  const exact = (key === labelKeys.clusterName ? metadata?.labels?.[key] : undefined) ?? pod?.nodeSelector?.[key];
  if (exact !== undefined) return [exact];
  const terms = pod?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  const values = terms.flatMap(({ matchExpressions = [] }) =>
    matchExpressions.flatMap((one) => (one.key === key && one.operator === "In" ? (one.values ?? []) : [])),
  );
  return values.length > 0 ? values : undefined;
}

function fits(deployment: Deployment, labels: Record<string, string>): boolean {
  const matches = (key: string): boolean | undefined => wanted(deployment, key)?.includes(labels[key] ?? "");
  return (
    matches(labelKeys.clusterName) === true && matches(labelKeys.name) !== false && matches(labelKeys.version) !== false
  );
}

function isPeer({ metadata: { labels = {} } = {} }: Deployment): boolean {
  const optedOut = labels[`${prefix}replicas-control`] === "true";
  return labels[labelKeys.component] === "module-deployment" && labels[`${prefix}strategy`] === "peer" && !optedOut;
}

export interface BaselineModule {
  request: InstallRequest;
  entry: LedgerEntry;
}

/**
 * The modules of the Deployments that fit the base, oldest first. Of two with one name, the newer counts. A name that
 * two namespaces ask for, or that another has `held` on the base, is left to the pods, among which its holder is known.
 */
export function baselineOf(deployments: Deployment[], base: BaseMetadata, held: LedgerEntry[]): BaselineModule[] {
  const { name, version, clusterName } = base;
  const labels = {
    [labelKeys.name]: labelValue(name),
    [labelKeys.version]: labelValue(version),
    [labelKeys.clusterName]: labelValue(clusterName),
  };
  const createdAt = ({ metadata }: Deployment): string => metadata?.creationTimestamp ?? "";
  const modules = deployments
    .filter((one) => fits(one, labels) && !one.metadata?.deletionTimestamp && (one.spec?.replicas !== 0 || isPeer(one)))
    .toSorted((a, b) => createdAt(a).localeCompare(createdAt(b)))
    .flatMap(({ metadata, spec }) =>
      (spec?.template.spec?.containers ?? []).map((one) => ({
        request: { bizName: one.name, bizVersion: versionInEnv(one) ?? "0", bizUrl: one.image ?? "" },
        entry: { name: one.name, version: versionInEnv(one), namespace: metadata?.namespace ?? "" },
      })),
    );
  const rivals = [...held, ...modules.map(({ entry }) => entry)];
  const undisputed = modules.filter(({ entry }) =>
    rivals.every((other) => other.name !== entry.name || other.namespace === entry.namespace),
  );
  return [...new Map(undisputed.map((module) => [module.entry.name, module])).values()];
}

/** A replica for each Ready base that fits, or undefined for a Deployment that keeps its own count. */
export function peerReplicas(deployment: Deployment, nodes: Node[]): number | undefined {
  if (!isPeer(deployment) || !wanted(deployment, labelKeys.clusterName)) return undefined;
  // Unknown means that farlet was away, which says nothing of a base that it is about to take up again.
  const isReady = (node: Node): boolean => {
    const status = nodeCondition(node, "Ready")?.status;
    return status === "True" || (status === "Unknown" && recordedBase(node) !== undefined);
  };
  return nodes.filter((node) => isReady(node) && fits(deployment, node.metadata?.labels ?? {})).length;
}
