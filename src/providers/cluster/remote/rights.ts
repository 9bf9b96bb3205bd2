import type { PolicyRule } from "../../../kube/types.ts";
import type { ClusterOptions } from "../options.ts";

function rule(group: string, resources: string[], verbs: string): PolicyRule {
  return { apiGroups: [group], resources, verbs: verbs.split(" ") };
}

/** The least that a node with these options needs in the remote cluster: over all of it, and in each of its namespaces. */
export function remoteRights(options: ClusterOptions): { cluster: PolicyRule[]; namespaced: PolicyRule[] } {
  const all = "get list watch create update delete";
  const makesNamespaces = typeof options.remoteNamespaces === "string";
  const hasClaims = Object.keys(options.storageClasses ?? { own: "" }).length > 0;
  const cluster = [
    makesNamespaces
      ? rule("", ["namespaces"], "get list watch create delete")
      : { ...rule("", ["namespaces"], "get"), resourceNames: ["kube-system"] },
    !options.offer.manual && rule("", ["nodes", "pods"], "list watch"),
    options.nodeStats && rule("", ["nodes/proxy"], "get"),
  ];
  const namespaced = [
    rule("", ["pods"], "get list watch create patch delete"),
    rule("", ["pods/status", "pods/resize", "pods/ephemeralcontainers"], "patch"),
    rule("", ["pods/log"], "get"),
    rule("", ["pods/exec", "pods/attach", "pods/portforward"], "create"),
    rule("", ["events"], "list watch"),
    rule("", ["configmaps", "secrets", ...(options.services ? ["services"] : [])], all),
    options.services && rule("discovery.k8s.io", ["endpointslices"], all),
    hasClaims && rule("", ["persistentvolumeclaims"], "get list create delete"),
    // A namespace is deleted only if it holds nothing of others.
    makesNamespaces && !(hasClaims && options.services) && rule("", ["persistentvolumeclaims", "services"], "list"),
    rule("metrics.k8s.io", ["pods"], "list"),
  ];
  return { cluster: cluster.filter((one) => one !== false), namespaced: namespaced.filter((one) => one !== false) };
}

/** A service account with those rights. */
export function remoteManifests(node: string, options: ClusterOptions): object[] {
  const { cluster, namespaced } = remoteRights(options);
  const [name, group] = [`farlet-${node}`, "rbac.authorization.k8s.io"];
  const premade = typeof options.remoteNamespaces === "string" ? undefined : Object.values(options.remoteNamespaces);
  const account = { name, namespace: "farlet-system" };
  const granted = (kind: string, rules: PolicyRule[], namespace?: string): object[] => [
    { apiVersion: `${group}/v1`, kind, metadata: { name, namespace }, rules },
    {
      apiVersion: `${group}/v1`,
      kind: `${kind}Binding`,
      metadata: { name, namespace },
      roleRef: { apiGroup: group, kind, name },
      subjects: [{ kind: "ServiceAccount", ...account }],
    },
  ];
  return [
    // Not in a namespace of our pods, whose authors could otherwise use it.
    { apiVersion: "v1", kind: "Namespace", metadata: { name: account.namespace } },
    { apiVersion: "v1", kind: "ServiceAccount", metadata: account },
    ...granted("ClusterRole", premade ? cluster : [...cluster, ...namespaced]),
    ...(premade ?? []).flatMap((namespace) => granted("Role", namespaced, namespace)),
  ];
}
