/** What every provisioner of PersistentVolumes does alike. */

import type { PersistentVolume, PersistentVolumeClaim, StorageClass } from "./types.ts";

export const provisionedBy = "pv.kubernetes.io/provisioned-by";

export function volumeNameOf(claim: PersistentVolumeClaim): string {
  return `pvc-${claim.metadata?.uid}`;
}

/** The controller manager names the provisioner once the claim has a node and no existing volume fits it. */
export function awaitsVolume({ metadata, spec }: PersistentVolumeClaim, provisioner: string): boolean {
  const asked = metadata?.annotations?.["volume.kubernetes.io/storage-provisioner"] === provisioner;
  return asked && !spec?.volumeName && !metadata?.deletionTimestamp;
}

/** A volume that is bound to the claim, for the nodes with that label. `own` says where its data is. */
export function provisionedVolume(
  claim: PersistentVolumeClaim,
  storageClass: StorageClass,
  own: {
    provisioner: string;
    finalizer: string;
    nodeLabel: [key: string, value: string];
    spec: PersistentVolume["spec"];
  },
): PersistentVolume {
  const { namespace, name, uid } = claim.metadata ?? {};
  const [key, value] = own.nodeLabel;
  return {
    metadata: {
      name: volumeNameOf(claim),
      annotations: { [provisionedBy]: own.provisioner },
      finalizers: [own.finalizer],
    },
    spec: {
      ...own.spec,
      nodeAffinity: {
        required: { nodeSelectorTerms: [{ matchExpressions: [{ key, operator: "In", values: [value] }] }] },
      },
      claimRef: { apiVersion: "v1", kind: "PersistentVolumeClaim", namespace, name, uid },
      capacity: { storage: claim.spec?.resources?.requests?.["storage"] ?? "" },
      accessModes: claim.spec?.accessModes,
      storageClassName: storageClass.metadata?.name,
      persistentVolumeReclaimPolicy: storageClass.reclaimPolicy,
    },
  };
}
