/** The objects that a peering is made of. All have its label, so whatever is no longer wanted can be found. */

import { gatewayRights, tunnelRights } from "../../gateway/rights.ts";
import * as resources from "../../kube/api/resources.ts";
import type { KubeObject } from "../../kube/api/types.ts";
import { missingRights, right, rolesFor, someOf } from "../../kube/client/rights.ts";
import { tunnelName } from "../../pods/protocol/peering.ts";
import type { ClusterOptions } from "../../providers/cluster/options.ts";
import {
  accountName,
  peeringLabel,
  type PeeringRecord,
  peeringPrefix,
} from "../../providers/cluster/peering/record.ts";
import { peeringRemoteRights } from "../../providers/cluster/peering/rights.ts";
import { remoteRights } from "../../providers/cluster/rights.ts";
import { gatewayDaemonSet, gatewayNamespace, rangesFlag } from "../manifests/gateway.ts";
import { type Cluster, remove } from "./clusters.ts";

type Kind = resources.Resource<KubeObject>;

const rbac = (kind: string): Kind => ({
  apiVersion: "rbac.authorization.k8s.io/v1",
  kind,
  plural: `${kind.toLowerCase()}s`,
  namespaced: !kind.startsWith("Cluster"),
});

export const daemonSets: resources.Resource<
  KubeObject & {
    spec?: { template: { spec: { containers: { ports?: { hostPort?: number }[] }[] } } };
    status?: { observedGeneration?: number; desiredNumberScheduled: number; updatedNumberScheduled?: number };
  }
> = { apiVersion: "apps/v1", kind: "DaemonSet", plural: "daemonsets", namespaced: true };

/** In the order of their removal: gateways stop while they still have their rights. */
const kinds: Kind[] = [
  daemonSets,
  ...["RoleBinding", "Role", "ClusterRoleBinding", "ClusterRole"].map(rbac),
  resources.serviceAccounts,
  resources.namespaces,
];

const kindOf = ({ kind }: KubeObject): Kind => kinds.find((one) => one.kind === kind) as Kind;

export function nameOf({ kind, metadata: { namespace, name } = {} }: KubeObject): string {
  return `${kind} ${namespace ? `${namespace}/` : ""}${name}`;
}

function labelled(objects: KubeObject[], origin: string): KubeObject[] {
  return objects.map(({ metadata, ...object }) => ({
    ...object,
    metadata: { ...metadata, labels: { ...metadata?.labels, [peeringLabel]: origin } },
  }));
}

function account(namespace: string, name: string): KubeObject {
  return { apiVersion: "v1", kind: "ServiceAccount", metadata: { namespace, name } };
}

/** The namespace, and the gateways in it if there are any. */
function baseObjects(namespace: string, { gateways }: PeeringRecord, side: "home" | "remote"): KubeObject[] {
  if (!gateways) return [{ apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } }];
  const { image, port } = gateways;
  const given = gateways[side].areGiven ? gateways[side].podRanges : [];
  const rights = [...tunnelRights(namespace), ...(given.length > 0 ? gatewayRights.withPodRanges : [])];
  const flags = [`--tunnel=${namespace}/$(POD):${port}`, ...rangesFlag("pod-ranges", given)];
  return [
    gatewayNamespace(namespace),
    account(namespace, tunnelName),
    ...rolesFor(rights, { namespace, name: tunnelName }, `${namespace}:${tunnelName}`),
    gatewayDaemonSet({ name: tunnelName, namespace, image, flags, udpPort: port }),
  ];
}

export function homeObjects(node: string, origin: string, record: PeeringRecord): KubeObject[] {
  return labelled(baseObjects(`${peeringPrefix}${node}`, record, "home"), origin);
}

export function remoteObjects(options: ClusterOptions, origin: string, record: PeeringRecord): KubeObject[] {
  const namespace = `${peeringPrefix}${origin}`;
  const rights = [...remoteRights(options), ...peeringRemoteRights(options, origin)];
  const roles = rolesFor(rights, { namespace, name: accountName }, `${namespace}:${accountName}`);
  return labelled([...baseObjects(namespace, record, "remote"), account(namespace, accountName), ...roles], origin);
}

/** Those that are there now. */
export async function madeObjects({ client }: Cluster, origin: string, signal: AbortSignal): Promise<KubeObject[]> {
  const lists = kinds.map((kind) => client.list(kind, { labelSelector: `${peeringLabel}=${origin}`, signal }));
  return (await Promise.all(lists)).flatMap(({ items }) => items);
}

/** Before anything is made, so that a refusal leaves no half of a peering. */
export async function requireRoomFor(cluster: Cluster, objects: KubeObject[], signal: AbortSignal): Promise<void> {
  const { client, where } = cluster;
  const rights = objects.map((one) => right(kindOf(one), "create patch", { namespace: one.metadata?.namespace }));
  const missing = await missingRights(client, rights, signal);
  if (missing.length > 0)
    throw new Error(
      `peering takes an administrator, and the user ${where} may not ${someOf(missing)}: name another with ${where === "at home" ? "--kubeconfig or --context" : "--remote-context"}`,
    );
  for (const object of objects) {
    const { name = "", namespace, labels } = object.metadata ?? {};
    const { metadata } = (await client.find(kindOf(object), { namespace, name }, { signal })) ?? {};
    if (metadata && metadata.labels?.[peeringLabel] !== labels?.[peeringLabel])
      throw new Error(`there is a ${nameOf(object)} ${where} that is not this peering's: choose another --node`);
    if (metadata?.deletionTimestamp)
      throw new Error(`the ${nameOf(object)} ${where} is being deleted: wait until it has gone`);
  }
}

export async function applyObjects({ client }: Cluster, objects: KubeObject[], signal: AbortSignal): Promise<void> {
  for (const object of objects) await client.createByName(kindOf(object), object, { signal, force: true });
}

export async function deleteObjects(cluster: Cluster, objects: KubeObject[], signal: AbortSignal): Promise<void> {
  for (const object of objects)
    if (!object.metadata?.deletionTimestamp) await remove(cluster, kindOf(object), [object], { signal });
}
