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

function core<T>(kind: string, plural: string, namespaced = true): Resource<T> {
  return { apiVersion: "v1", kind, plural, namespaced };
}

export const pods: Resource<api.Pod> = { ...core<api.Pod>("Pod", "pods"), trim: withoutManagedFields };
export const nodes: Resource<api.Node> = core("Node", "nodes", false);
export const events: Resource<api.Event> = core("Event", "events");
export const configMaps: Resource<api.ConfigMap> = core("ConfigMap", "configmaps");
export const secrets: Resource<api.Secret> = core("Secret", "secrets");
export const services: Resource<api.Service> = core("Service", "services");
export const namespaces: Resource<api.Namespace> = core("Namespace", "namespaces", false);
export const serviceAccounts: Resource<api.ServiceAccount> = core("ServiceAccount", "serviceaccounts");
export const persistentVolumes: Resource<api.PersistentVolume> = core("PersistentVolume", "persistentvolumes", false);
export const persistentVolumeClaims: Resource<api.PersistentVolumeClaim> = core(
  "PersistentVolumeClaim",
  "persistentvolumeclaims",
);

export const leases: Resource<api.Lease> = {
  apiVersion: "coordination.k8s.io/v1",
  kind: "Lease",
  plural: "leases",
  namespaced: true,
};

export const tokenReviews: Resource<api.TokenReview> = {
  apiVersion: "authentication.k8s.io/v1",
  kind: "TokenReview",
  plural: "tokenreviews",
  namespaced: false,
  review: true,
};

export const subjectAccessReviews: Resource<api.SubjectAccessReview> = {
  apiVersion: "authorization.k8s.io/v1",
  kind: "SubjectAccessReview",
  plural: "subjectaccessreviews",
  namespaced: false,
  review: true,
};

export const selfAccessReviews: Resource<api.SelfSubjectAccessReview> = {
  apiVersion: "authorization.k8s.io/v1",
  kind: "SelfSubjectAccessReview",
  plural: "selfsubjectaccessreviews",
  namespaced: false,
  review: true,
};

export const certificateSigningRequests: Resource<api.CertificateSigningRequest> = {
  apiVersion: "certificates.k8s.io/v1",
  kind: "CertificateSigningRequest",
  plural: "certificatesigningrequests",
  namespaced: false,
};

export const storageClasses: Resource<api.StorageClass> = {
  apiVersion: "storage.k8s.io/v1",
  kind: "StorageClass",
  plural: "storageclasses",
  namespaced: false,
};

export const mutatingWebhookConfigurations: Resource<api.MutatingWebhookConfiguration> = {
  apiVersion: "admissionregistration.k8s.io/v1",
  kind: "MutatingWebhookConfiguration",
  plural: "mutatingwebhookconfigurations",
  namespaced: false,
};

export const deployments: Resource<api.Deployment> = {
  apiVersion: "apps/v1",
  kind: "Deployment",
  plural: "deployments",
  namespaced: true,
};

export const endpointSlices: Resource<api.EndpointSlice> = {
  apiVersion: "discovery.k8s.io/v1",
  kind: "EndpointSlice",
  plural: "endpointslices",
  namespaced: true,
};

export const networkPolicies: Resource<api.NetworkPolicy> = {
  apiVersion: "networking.k8s.io/v1",
  kind: "NetworkPolicy",
  plural: "networkpolicies",
  namespaced: true,
};

export const ingresses: Resource<api.Ingress> = {
  apiVersion: "networking.k8s.io/v1",
  kind: "Ingress",
  plural: "ingresses",
  namespaced: true,
};

export const podDisruptionBudgets: Resource<api.PodDisruptionBudget> = {
  apiVersion: "policy/v1",
  kind: "PodDisruptionBudget",
  plural: "poddisruptionbudgets",
  namespaced: true,
};

export const controllerRevisions: Resource<api.ControllerRevision> = {
  apiVersion: "apps/v1",
  kind: "ControllerRevision",
  plural: "controllerrevisions",
  namespaced: true,
  // Its data must never change by a byte, so another writer must encode it as we did, and we as Go does.
  encode: goJson,
};
