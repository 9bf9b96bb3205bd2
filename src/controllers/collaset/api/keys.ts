/** Kuperator's labels, annotations and finalizers, and the few that farlet adds. */

const set = "collaset.kusionstack.io/";
const lifecycle = "podopslifecycle.kusionstack.io/";

export const label = {
  control: "kusionstack.io/control",
  revision: "controller-revision-hash",
  instanceId: `${set}instance-id`,
  updateIncluded: `${set}update-included`,
  toExclude: `${set}to-exclude`,
  orphaned: `${set}orphaned`,
  pairNewId: `${set}replace-pair-new-id`,
  pairOriginName: `${set}replace-pair-origin-name`,
  claimHash: `${set}pvc-template-hash`,
  claimTemplate: `${set}pvc-template-name`,
  available: `${lifecycle}service-available`,
  stayOffline: `${lifecycle}stay-offline`,
  preparingToDelete: `${lifecycle}preparing-to-delete`,
  creating: `${lifecycle}creating`,
  completing: `${lifecycle}completing`,
  decorationPrefix: "poddecoration.kusionstack.io/pd-",
} as const;

/** Labels with two spellings, the newer first. Both are read, and the newer is written. */
export const trigger = {
  toDelete: [`${set}to-delete`, `${lifecycle}to-delete`],
  toReplace: [`${set}to-replace`, `${lifecycle}to-replace`],
  replaceRevision: [`${set}replaced-by-replace-update`, `${lifecycle}replaced-by-replace-update`],
} as const;

export const annotation = {
  lastPodStatus: `${set}last-pod-status`,
  decorations: "poddecoration.kusionstack.io/revisions",
  availableConditions: "pod.kusionstack.io/available-conditions",
  skipRules: "podtransitionrule.kusionstack.io/skip-rule-conditions",
  changeCause: "kubernetes.io/change-cause",
  resize: "farlet.io/resize",
  claimTemplate: "farlet.io/claim-template",
  /** On a claim that is not the one with its ID's data: `trial` or `retired`. */
  claimState: "farlet.io/claim-state",
  /** On a set whose retention policy holds only what its user wrote. */
  retentionChecked: "farlet.io/retention-checked",
  /** On a revision that was put back: the number that it had before. */
  formerRevision: "farlet.io/former-revision",
  /** On a pod whose deletion or eviction waits in admission. */
  deletionRequest: "farlet.io/deletion-request",
  /** With an OperationJob's UID, on a pod whose containers it has told to restart. */
  restartPrefix: "restart.farlet.io/",
  lastApplied: "kubectl.kubernetes.io/last-applied-configuration",
} as const;

export const finalizer = {
  set: "apps.kusionstack.io/pre-reclaim",
  protected: "finalizer.operating.kusionstack.io/protected",
  replaceProtected: "finalizer.operationjob.kusionstack.io/replace-protected",
  trafficPrefix: `prot.${lifecycle}`,
} as const;

export const serviceGate = "pod.kusionstack.io/service-ready";

/** What a ResourceContext records of one ID. */
export interface EntryData {
  Owner?: string;
  Revision?: string;
  PodDecorationRevisions?: string;
  PodJustCreate?: string;
  PodRecreateUpdate?: string;
  ScaleIn?: string;
  ReplaceNewPodID?: string;
  ReplaceOriginPodID?: string;
  /** In the names of the ID's next pod and claims. It is stored before they are made, so none is made twice. */
  FarletSuffix?: string;
  /** The ID is an extra one, for the length of a rollout. */
  FarletSurge?: string;
  /** The UID of the pod that `podToDelete` meant. Under `PersistentSequence` its successor has the same name. */
  FarletNamed?: string;
}
