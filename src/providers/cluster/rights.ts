import { resources, right, type Right } from "../../exports/kube.ts";
import { advertisements, tunnelEndpoints } from "./node/kinds.ts";
import { premadeNamespaces, type ClusterOptions } from "./options.ts";

const forPods = true;
const forServices = { forPods, unless: { services: false } };

/** The other rights for claims stay, for the volumes of a class that was taken out. */
const forClasses = { unless: { storageClasses: {} } };

export const homeRights: readonly Right[] = [
  right(advertisements, "list watch create"),
  right(advertisements, "update", { forNode: true }),
  right(advertisements, "update", { subresource: "status", forNode: true }),
  right(tunnelEndpoints, "list watch"),
  right(resources.namespaces, "get list watch"),
  right(resources.pods, "patch", { forPods }),
  right(resources.configMaps, "list watch", { forPods }),
  right(resources.secrets, "list watch", { forPods }),
  right(resources.serviceAccounts, "create", { subresource: "token", forPods }),
  right(resources.services, "list watch", forServices),
  right(resources.endpointSlices, "list watch", forServices),
  right(resources.networkPolicies, "list watch", { forPods }),
  right(resources.podDisruptionBudgets, "list watch", { forPods }),
  right(resources.ingresses, "list watch", { forPods }),
  right(resources.services, "patch", { subresource: "status", ...forServices }),
  right(resources.ingresses, "patch", { subresource: "status", forPods }),
  right(resources.storageClasses, "get list watch create patch", forClasses),
  right(resources.persistentVolumes, "create", forClasses),
  right(resources.persistentVolumeClaims, "list watch"),
  right(resources.persistentVolumeClaims, "patch", { subresource: "status" }),
  right(resources.persistentVolumes, "list watch patch delete"),
];

/** The least that a node with these options needs in the remote cluster. */
export function remoteRights(options: ClusterOptions): Right[] {
  const all = "get list watch create update delete";
  const premade = premadeNamespaces(options);

  const ofPods = (verbs: string, ...subresources: string[]): Right[] =>
    subresources.map((subresource) => right(resources.pods, verbs, { subresource }));
  const cluster = [
    premade
      ? right(resources.namespaces, "get", { name: "kube-system" })
      : right(resources.namespaces, "get list watch create delete"),
    // A namespace is deleted only if it holds nothing of others, of any kind.
    !premade && { group: "*", resource: "*", verbs: ["list"] },
    !options.offer.manual && [right(resources.nodes, "list watch"), right(resources.pods, "list watch")],
    options.nodeStats && right(resources.nodes, "get", { subresource: "proxy" }),
  ];
  const namespaced = [
    right(resources.pods, "get list watch create patch delete"),
    ofPods("patch", "status", "resize", "ephemeralcontainers"),
    ofPods("get", "log"),
    ofPods("create", "exec", "attach", "portforward"),
    right(resources.events, "list watch"),
    right(resources.configMaps, all),
    right(resources.secrets, all),
    options.services && [right(resources.services, all), right(resources.endpointSlices, all)],
    // Without classes, only to remove the copies that an earlier configuration has made.
    right(resources.ingresses, Object.keys(options.ingressClasses).length > 0 ? all : "list watch delete"),
    right(resources.networkPolicies, all),
    right(resources.podDisruptionBudgets, all),
    right(resources.persistentVolumeClaims, "get create patch delete"),
    // A pod names its namespace as its controller.
    premade && right(resources.namespaces, "get"),
    right({ apiVersion: "metrics.k8s.io/v1beta1", plural: "pods" }, "list"),
  ].flatMap((one) => one || []);
  return [
    ...cluster.flatMap((one) => one || []),
    ...(premade?.flatMap((namespace) => namespaced.map((one) => ({ ...one, namespace }))) ?? namespaced),
  ];
}
