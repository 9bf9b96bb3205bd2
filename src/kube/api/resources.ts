import { goJson } from "./go-json.ts";
import { withoutManagedFields } from "./pod-text.ts";
import type * as api from "./types.ts";

/** A kind of object, and where the API serves it. */
export interface Resource<T> {
  apiVersion: string;
  kind: string;
  plural: string;
  namespaced: boolean;
  /** @internal Creating one only asks a question, so it is safe to repeat. */
  review?: boolean;
  /** @internal For a kind whose bytes the server compares. */
  encode?: (object: unknown) => string;
  /** Shortens the text of an answer before it is parsed. */
  trim?: (text: string) => string;
  /** Never set: it carries the type of the objects. */
  objectType?: T;
}

export interface ObjectRef {
  namespace?: string;
  name: string;
}

function namespaced<T>(apiVersion: string, kind: string, plural: string): Resource<T> {
  return { apiVersion, kind, plural, namespaced: true };
}

function clusterWide<T>(apiVersion: string, kind: string, plural: string): Resource<T> {
  return { apiVersion, kind, plural, namespaced: false };
}

function review<T>(apiVersion: string, kind: string, plural: string): Resource<T> {
  return { ...clusterWide<T>(apiVersion, kind, plural), review: true };
}

export const pods: Resource<api.Pod> = {
  ...namespaced<api.Pod>("v1", "Pod", "pods"),
  trim: withoutManagedFields,
};
export const nodes = clusterWide<api.Node>("v1", "Node", "nodes");
export const events = namespaced<api.Event>("v1", "Event", "events");
export const configMaps = namespaced<api.ConfigMap>("v1", "ConfigMap", "configmaps");
export const secrets = namespaced<api.Secret>("v1", "Secret", "secrets");
export const services = namespaced<api.Service>("v1", "Service", "services");
export const namespaces = clusterWide<api.Namespace>("v1", "Namespace", "namespaces");
export const serviceAccounts = namespaced<api.ServiceAccount>("v1", "ServiceAccount", "serviceaccounts");
export const persistentVolumes = clusterWide<api.PersistentVolume>("v1", "PersistentVolume", "persistentvolumes");
export const persistentVolumeClaims = namespaced<api.PersistentVolumeClaim>(
  "v1",
  "PersistentVolumeClaim",
  "persistentvolumeclaims",
);
export const leases = namespaced<api.Lease>("coordination.k8s.io/v1", "Lease", "leases");
export const tokenReviews = review<api.TokenReview>("authentication.k8s.io/v1", "TokenReview", "tokenreviews");
export const subjectAccessReviews = review<api.SubjectAccessReview>(
  "authorization.k8s.io/v1",
  "SubjectAccessReview",
  "subjectaccessreviews",
);
export const selfAccessReviews = review<api.SelfSubjectAccessReview>(
  "authorization.k8s.io/v1",
  "SelfSubjectAccessReview",
  "selfsubjectaccessreviews",
);
export const certificateSigningRequests = clusterWide<api.CertificateSigningRequest>(
  "certificates.k8s.io/v1",
  "CertificateSigningRequest",
  "certificatesigningrequests",
);
export const storageClasses = clusterWide<api.StorageClass>("storage.k8s.io/v1", "StorageClass", "storageclasses");
export const mutatingWebhookConfigurations = clusterWide<api.MutatingWebhookConfiguration>(
  "admissionregistration.k8s.io/v1",
  "MutatingWebhookConfiguration",
  "mutatingwebhookconfigurations",
);
export const deployments = namespaced<api.Deployment>("apps/v1", "Deployment", "deployments");
export const endpointSlices = namespaced<api.EndpointSlice>("discovery.k8s.io/v1", "EndpointSlice", "endpointslices");
export const networkPolicies = namespaced<api.NetworkPolicy>(
  "networking.k8s.io/v1",
  "NetworkPolicy",
  "networkpolicies",
);
export const serviceCIDRs = clusterWide<api.KubeObject & { spec?: { cidrs?: string[] } }>(
  "networking.k8s.io/v1",
  "ServiceCIDR",
  "servicecidrs",
);
export const ingresses = namespaced<api.Ingress>("networking.k8s.io/v1", "Ingress", "ingresses");
export const podDisruptionBudgets = namespaced<api.PodDisruptionBudget>(
  "policy/v1",
  "PodDisruptionBudget",
  "poddisruptionbudgets",
);
export const controllerRevisions: Resource<api.ControllerRevision> = {
  ...namespaced<api.ControllerRevision>("apps/v1", "ControllerRevision", "controllerrevisions"),
  // Its data must never change by a byte, so another writer must encode it as we did, and we as Go does.
  encode: goJson,
};
