import type { Affinity, LabelSelector, NodeSelectorTerm } from "../../../exports/kube.ts";
import type * as api from "../../../exports/kube.ts";
import { type DeepReadonly } from "../../../exports/sdk.ts";
import type { EntryData } from "./keys.ts";

/** An object as the API server returns it. */
export type Stored = api.KubeObject &
  DeepReadonly<{
    metadata: api.ObjectMeta & { name: string; uid: string };
  }>;

export type Claim = api.PersistentVolumeClaim & Stored;
export type DisruptionBudget = api.PodDisruptionBudget & Stored;
export type Revision = api.ControllerRevision & Stored;

export interface PodTemplate {
  metadata?: api.ObjectMeta;
  spec?: api.PodSpec;
}

/** A count, or a percentage such as `25%`. */
export type Amount = number | string;

export type UpdatePolicy = "Recreate" | "InPlaceIfPossible" | "InPlaceOnly" | "Replace";

export interface Condition {
  type: string;
  status: string;
  reason: string;
  message?: string;
  lastTransitionTime?: string;
  lastUpdateTime?: string;
}

/** What a set's ControllerRevision holds. */
export interface SetContent {
  template: PodTemplate;
  volumeClaimTemplates?: readonly api.PersistentVolumeClaim[];
}

export interface CollaSetSpec extends SetContent {
  replicas?: number;
  selector: LabelSelector;
  paused?: boolean;
  historyLimit?: number;
  minReadySeconds?: number;
  progressDeadlineSeconds?: number;
  updateStrategy?: {
    podUpgradePolicy?: UpdatePolicy;
    claimUpgradePolicy?: "Keep" | "Recreate";
    operationDelaySeconds?: number;
    rollingUpdate?: {
      byPartition?: { partition?: Amount };
      byLabel?: object;
      maxUnavailable?: Amount;
      maxSurge?: Amount;
    };
  };
  scaleStrategy?: {
    context?: string;
    podToDelete?: string[];
    podToExclude?: string[];
    podToInclude?: string[];
    persistentVolumeClaimRetentionPolicy?: { whenDeleted?: string; whenScaled?: string };
    operationDelaySeconds?: number;
  };
  namingStrategy?: { podNamingSuffixPolicy?: "Random" | "PersistentSequence" };
}

export const replicaCounts = [
  "replicas",
  "scheduledReplicas",
  "readyReplicas",
  "availableReplicas",
  "updatedReplicas",
  "updatedReadyReplicas",
  "updatedAvailableReplicas",
  "expectedUpdatedReplicas",
  "operatingReplicas",
  "terminatingReplicas",
] as const;

export type ReplicaCounts = Record<(typeof replicaCounts)[number], number>;

export interface RevisionStatus {
  observedGeneration?: number;
  currentRevision?: string;
  updatedRevision?: string;
  collisionCount?: number;
}

export type CollaSet = Stored &
  DeepReadonly<{
    spec: CollaSetSpec;
    status?: RevisionStatus & Partial<ReplicaCounts> & { labelSelector?: string; conditions?: Condition[] };
  }>;

export interface Entry {
  id: number;
  data?: EntryData;
}

export type ResourceContext = Stored &
  DeepReadonly<{
    spec?: { contexts?: Entry[] };
  }>;

export interface MetadataPatch {
  patchPolicy?: "Retain" | "Overwrite" | "MergePatchJson";
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
}

export interface PrimaryPatch extends Partial<Pick<api.Container, "name" | "image" | "env" | "volumeMounts">> {
  targetPolicy?: "All" | "ByName" | "First" | "Last";
}

/** What a decoration's ControllerRevision holds. */
export interface DecorationContent {
  weight?: number;
  template?: {
    metadata?: MetadataPatch[];
    initContainers?: api.Container[];
    primaryContainers?: PrimaryPatch[];
    containers?: (api.Container & { injectPolicy?: string })[];
    volumes?: api.Volume[];
    affinity?: { overrideAffinity?: Affinity; nodeSelectorTerms?: NodeSelectorTerm[] };
    tolerations?: api.Toleration[];
    runtimeClassName?: string;
  };
}

export const decorationCounts = [
  "matchedPods",
  "injectedPods",
  "updatedPods",
  "updatedReadyPods",
  "updatedAvailablePods",
] as const;

export interface DecorationDetail {
  collaSet: string;
  affectedReplicas: number;
  pods?: { name: string; revision?: string; escaped?: boolean }[];
}

export type PodDecoration = Stored &
  DeepReadonly<{
    spec?: DecorationContent & {
      selector?: LabelSelector;
      historyLimit?: number;
      disablePodDetail?: boolean;
      updateStrategy?: { rollingUpdate?: { selector?: LabelSelector; partition?: number } };
    };
    status?: RevisionStatus &
      Partial<Record<(typeof decorationCounts)[number], number>> & { details?: DecorationDetail[] };
  }>;

export type Stage = "PreCheck" | "PostCheck";

export type Rule = DeepReadonly<{
  name?: string;
  disabled?: boolean;
  stage?: Stage;
  conditions?: string[];
  filter?: { labelSelector?: LabelSelector };
  availablePolicy?: { maxUnavailableValue?: Amount; minAvailableValue?: Amount };
  labelCheck?: { requires?: LabelSelector };
  /** An earlier definition of the kind let it be anything. */
  webhook?: unknown;
}>;

export type PodTransitionRule = Stored &
  DeepReadonly<{
    spec?: { selector?: LabelSelector; rules?: Rule[] };
    status?: { observedGeneration?: number; targets?: string[]; conditions?: Condition[] };
  }>;

export type Progress = "Pending" | "Processing" | "Succeeded" | "Failed";

export interface JobTarget {
  name: string;
  containers?: string[];
}

export interface TargetDetail {
  name: string;
  progress: Progress;
  startTime?: string;
  endTime?: string;
  error?: { reason: string; message: string };
  extraInfo?: {
    /** The name of the pod that takes the target's place. */
    NewPod?: string;
    /** Of the target. Under `PersistentSequence` its successor has the same name. */
    PodUID?: string;
    CollaSet?: string;
    /** The ID that must have an available pod in the end. */
    InstanceID?: string;
    /** Of the pod that is to be replaced. */
    OriginID?: string;
  };
}

export type OperationJob = Stored &
  DeepReadonly<{
    spec?: {
      action?: string;
      targets?: JobTarget[];
      partition?: number;
      operationDelaySeconds?: number;
      activeDeadlineSeconds?: number;
      TTLSecondsAfterFinished?: number;
    };
    status?: {
      observedGeneration?: number;
      progress?: Progress;
      startTime?: string;
      endTime?: string;
      totalPodCount?: number;
      succeededPodCount?: number;
      failedPodCount?: number;
      targetDetails?: TargetDetail[];
    };
  }>;
