// The API's objects are readonly at every depth: caches hand the same object to all, and pods share their equal parts.

import type * as admissionregistration from "kubernetes-types/admissionregistration/v1.d.ts";
import type * as apps from "kubernetes-types/apps/v1.d.ts";
import type * as authentication from "kubernetes-types/authentication/v1.d.ts";
import type * as authorization from "kubernetes-types/authorization/v1.d.ts";
import type * as certificates from "kubernetes-types/certificates/v1.d.ts";
import type * as coordination from "kubernetes-types/coordination/v1.d.ts";
import type * as core from "kubernetes-types/core/v1.d.ts";
import type * as discovery from "kubernetes-types/discovery/v1.d.ts";
import type * as meta from "kubernetes-types/meta/v1.d.ts";
import type * as networking from "kubernetes-types/networking/v1.d.ts";
import type * as policy from "kubernetes-types/policy/v1.d.ts";
import type * as rbac from "kubernetes-types/rbac/v1.d.ts";
import type * as storage from "kubernetes-types/storage/v1.d.ts";
import type { DeepReadonly } from "../../data/readonly.ts";

export type MutatingWebhookConfiguration = DeepReadonly<admissionregistration.MutatingWebhookConfiguration>;
export type ControllerRevision = DeepReadonly<apps.ControllerRevision>;
export type Deployment = DeepReadonly<apps.Deployment>;
export type TokenRequest = DeepReadonly<authentication.TokenRequest>;
export type TokenReview = DeepReadonly<authentication.TokenReview>;
export type SelfSubjectAccessReview = DeepReadonly<authorization.SelfSubjectAccessReview>;
export type SubjectAccessReview = DeepReadonly<authorization.SubjectAccessReview>;
export type CertificateSigningRequest = DeepReadonly<certificates.CertificateSigningRequest>;
export type Lease = DeepReadonly<coordination.Lease>;
export type EndpointSlice = DeepReadonly<discovery.EndpointSlice>;
export type Ingress = DeepReadonly<networking.Ingress>;
export type NetworkPolicy = DeepReadonly<networking.NetworkPolicy>;
export type NetworkPolicyPeer = DeepReadonly<networking.NetworkPolicyPeer>;
export type PodDisruptionBudget = DeepReadonly<policy.PodDisruptionBudget>;
export type PolicyRule = DeepReadonly<rbac.PolicyRule>;
export type Affinity = DeepReadonly<core.Affinity>;
export type ConfigMap = DeepReadonly<core.ConfigMap>;
export type ContainerImage = DeepReadonly<core.ContainerImage>;
export type ContainerState = DeepReadonly<core.ContainerState>;
export type ContainerStateTerminated = DeepReadonly<core.ContainerStateTerminated>;
export type ContainerStatus = DeepReadonly<core.ContainerStatus>;
export type DownwardAPIVolumeFile = DeepReadonly<core.DownwardAPIVolumeFile>;
export type Event = DeepReadonly<core.Event>;
export type Namespace = DeepReadonly<core.Namespace>;
export type Node = DeepReadonly<core.Node>;
export type NodeAddress = DeepReadonly<core.NodeAddress>;
export type NodeCondition = DeepReadonly<core.NodeCondition>;
export type NodeSelector = DeepReadonly<core.NodeSelector>;
export type NodeSelectorRequirement = DeepReadonly<core.NodeSelectorRequirement>;
export type NodeSelectorTerm = DeepReadonly<core.NodeSelectorTerm>;
export type NodeStatus = DeepReadonly<core.NodeStatus & { declaredFeatures?: string[] }>;
export type NodeSystemInfo = DeepReadonly<core.NodeSystemInfo>;
export type ObjectReference = DeepReadonly<core.ObjectReference>;
export type PersistentVolume = DeepReadonly<core.PersistentVolume>;
export type PersistentVolumeClaim = DeepReadonly<core.PersistentVolumeClaim>;
export type PodAffinity = DeepReadonly<core.PodAffinity>;
export type PodAffinityTerm = DeepReadonly<core.PodAffinityTerm>;
export type Probe = DeepReadonly<core.Probe>;
export type ProjectedVolumeSource = DeepReadonly<core.ProjectedVolumeSource>;
export type SecretProjection = DeepReadonly<core.SecretProjection>;
export type Secret = DeepReadonly<core.Secret>;
export type Service = DeepReadonly<core.Service>;
export type ServiceAccount = DeepReadonly<core.ServiceAccount>;
export type ServiceAccountTokenProjection = DeepReadonly<core.ServiceAccountTokenProjection>;
export type Taint = DeepReadonly<core.Taint>;
export type Toleration = DeepReadonly<core.Toleration>;
export type TopologySpreadConstraint = DeepReadonly<core.TopologySpreadConstraint>;
export type VolumeMount = DeepReadonly<core.VolumeMount>;
export type VolumeProjection = DeepReadonly<core.VolumeProjection>;
export type Condition = DeepReadonly<meta.Condition>;
export type LabelSelector = DeepReadonly<meta.LabelSelector>;
export type ObjectMeta = DeepReadonly<meta.ObjectMeta>;
export type OwnerReference = DeepReadonly<meta.OwnerReference>;
export type Status = DeepReadonly<meta.Status>;
export type StorageClass = DeepReadonly<storage.StorageClass>;

/** Any object of the API. Objects are plain JSON, so fields that these types do not name survive. */
export interface KubeObject {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata?: ObjectMeta;
}

// The types below add the fields that came after kubernetes-types 1.30.

export interface EnvVarSource extends DeepReadonly<core.EnvVarSource> {
  readonly fileKeyRef?: Readonly<{ volumeName: string; path: string; key: string; optional?: boolean }>;
}

export interface EnvVar extends DeepReadonly<core.EnvVar> {
  readonly valueFrom?: EnvVarSource;
}

export interface Volume extends DeepReadonly<core.Volume> {
  readonly image?: Readonly<{ reference?: string; pullPolicy?: string }>;
}

export interface Container extends DeepReadonly<core.Container> {
  readonly env?: readonly EnvVar[];
  readonly lifecycle?: DeepReadonly<core.Lifecycle & { stopSignal?: string }>;
  /** Of an ephemeral container. */
  readonly targetContainerName?: string;
  readonly restartPolicyRules?: DeepReadonly<{ action: string; exitCodes?: { operator: string; values?: number[] } }[]>;
}

export interface PodSpec extends DeepReadonly<core.PodSpec> {
  readonly containers: readonly Container[];
  readonly initContainers?: readonly Container[];
  readonly volumes?: readonly Volume[];
  readonly securityContext?: DeepReadonly<core.PodSecurityContext & { supplementalGroupsPolicy?: string }>;
  readonly hostnameOverride?: string;
  readonly resources?: DeepReadonly<core.ResourceRequirements>;
}

export interface PodCondition extends DeepReadonly<core.PodCondition> {
  readonly observedGeneration?: number;
}

export interface PodStatus extends DeepReadonly<core.PodStatus> {
  readonly conditions?: readonly PodCondition[];
  readonly observedGeneration?: number;
}

/** A pod as the API server returns it: it has a name, a namespace and a UID. */
export interface Pod extends DeepReadonly<core.Pod> {
  readonly metadata: ObjectMeta & Readonly<{ name: string; namespace: string; uid: string }>;
  readonly spec: PodSpec;
  readonly status?: PodStatus;
}
