/** A volume at home stands for a claim in the remote cluster, which has the volume's name. */

import {
  entryLabel,
  managedByFarlet,
  type PersistentVolume,
  type PersistentVolumeClaim,
  provisionedVolume,
  type StorageClass,
  volumeNameOf,
} from "../../../exports/kube.ts";
import { prefix } from "../keys.ts";
import { marked } from "../remote/ownership.ts";

/** On a volume: the remote namespace, once its claim has been made there. */
export const madeAnnotation = `${prefix}made-in`;
export const volumeFinalizer = `${prefix}remote-claim`;

export function provisionerOf(origin: string): string {
  return `${origin}.cluster.farlet.io`;
}

export function classFor(name: string, origin: string, entry: string): StorageClass {
  return {
    metadata: { name, labels: managedByFarlet },
    provisioner: provisionerOf(origin),
    volumeBindingMode: "WaitForFirstConsumer",
    allowVolumeExpansion: true,
    allowedTopologies: [{ matchLabelExpressions: [{ key: entryLabel, values: [entry] }] }],
  };
}

/** No driver of that name exists, and no kubelet is ever asked for one. */
export function volumeFor(
  claim: PersistentVolumeClaim,
  storageClass: StorageClass,
  { entry, remoteClass }: { entry: string; remoteClass: string },
): PersistentVolume {
  const { provisioner } = storageClass;
  const csi = {
    driver: provisioner,
    volumeHandle: volumeNameOf(claim),
    volumeAttributes: { version: "1", remoteClass },
  };
  return provisionedVolume(claim, storageClass, {
    provisioner,
    finalizer: volumeFinalizer,
    nodeLabel: [entryLabel, entry],
    spec: { csi, volumeMode: claim.spec?.volumeMode },
  });
}

export function remoteClaimOf(
  { metadata, spec = {} }: PersistentVolume,
  namespace: string,
  origin: string,
): PersistentVolumeClaim {
  const { accessModes, volumeMode, capacity, csi } = spec;
  const storageClassName = csi?.volumeAttributes?.["remoteClass"] || undefined;
  return {
    metadata: marked(origin, "PersistentVolumeClaim", { namespace, name: metadata?.name }),
    spec: { accessModes, volumeMode, storageClassName, resources: { requests: capacity } },
  };
}
