import type * as core from "kubernetes-types/core/v1.d.ts";
import type { ObjectMeta } from "kubernetes-types/meta/v1.d.ts";

export type { MutatingWebhookConfiguration } from "kubernetes-types/admissionregistration/v1.d.ts";
export type { ControllerRevision, Deployment } from "kubernetes-types/apps/v1.d.ts";
export type { TokenRequest, TokenReview } from "kubernetes-types/authentication/v1.d.ts";
export type { SelfSubjectAccessReview, SubjectAccessReview } from "kubernetes-types/authorization/v1.d.ts";
export type { CertificateSigningRequest } from "kubernetes-types/certificates/v1.d.ts";
export type { Lease } from "kubernetes-types/coordination/v1.d.ts";
export type { EndpointSlice } from "kubernetes-types/discovery/v1.d.ts";
export type { Ingress, NetworkPolicy, NetworkPolicyPeer } from "kubernetes-types/networking/v1.d.ts";
export type { PodDisruptionBudget } from "kubernetes-types/policy/v1.d.ts";
export type { PolicyRule } from "kubernetes-types/rbac/v1.d.ts";
export type {
  ConfigMap,
  ContainerImage,
  ContainerState,
  ContainerStateTerminated,
  ContainerStatus,
  EnvVar,
  EnvVarSource,
  Event,
  Namespace,
  Node,
  NodeAddress,
  NodeCondition,
  NodeStatus,
  NodeSystemInfo,
  ObjectReference,
  PersistentVolume,
  PersistentVolumeClaim,
  Probe,
  Secret,
  Service,
  ServiceAccount,
  Taint,
  Toleration,
  Volume,
  VolumeMount,
} from "kubernetes-types/core/v1.d.ts";
export type { ObjectMeta, OwnerReference, Status } from "kubernetes-types/meta/v1.d.ts";
export type { StorageClass } from "kubernetes-types/storage/v1.d.ts";

/** Any object of the API. Objects are plain JSON, so fields that these types do not name survive. */
export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata?: ObjectMeta;
}

// The types below add the fields that came after kubernetes-types 1.30.

export interface Container extends core.Container {
  /** Of an ephemeral container. */
  targetContainerName?: string;
  restartPolicyRules?: { action: string; exitCodes?: { operator: string; values?: number[] } }[];
}

export interface PodSpec extends core.PodSpec {
  containers: Container[];
  initContainers?: Container[];
  hostnameOverride?: string;
  resources?: core.ResourceRequirements;
}

export interface PodCondition extends core.PodCondition {
  observedGeneration?: number;
}

export interface PodStatus extends core.PodStatus {
  conditions?: PodCondition[];
  observedGeneration?: number;
}

/** A pod as the API server returns it: it has a name, a namespace and a UID. */
export interface Pod extends core.Pod {
  metadata: ObjectMeta & { name: string; namespace: string; uid: string };
  spec: PodSpec;
  status?: PodStatus;
}
