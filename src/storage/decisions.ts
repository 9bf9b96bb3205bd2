/** What a claim and a volume call for. */

import { provisionedBy, provisionedVolume } from "../kube/api/provisioning.ts";
import type { PersistentVolume, PersistentVolumeClaim, StorageClass } from "../kube/api/types.ts";

/** The nodes that can mount a folder's volumes have this label, with its id. A volume's affinity can never change. */
export const storageLabel = "farlet.io/storage";
/** Keeps a volume that is deleted before its claim until its folder has been seen to. */
export const folderFinalizer = "farlet.io/volume-folder";

export function provisionerName(id: string): string {
  return `farlet.io/folders-${id}`;
}

export function classOf({ metadata, spec }: PersistentVolumeClaim): string | undefined {
  return metadata?.annotations?.["volume.beta.kubernetes.io/storage-class"] ?? spec?.storageClassName;
}

export function whyRefused(
  { metadata, spec = {} }: PersistentVolumeClaim,
  { parameters = {} }: StorageClass,
  namespaces?: readonly string[],
): string | undefined {
  if (namespaces && !namespaces.includes(metadata?.namespace ?? ""))
    return "this class does not serve the claim's namespace";
  if (spec.volumeMode === "Block") return "volumeMode Block is not supported: a volume of this class is a folder";
  if (spec.dataSource || spec.dataSourceRef)
    return "a data source is not supported: a volume of this class starts empty";
  if (spec.selector) return "a selector is not supported: a volume of this class has no labels";
  if (Object.keys(parameters).length > 0) return "the StorageClass has parameters, and its provisioner takes none";
  return undefined;
}

export function volumeFor(
  claim: PersistentVolumeClaim,
  storageClass: StorageClass,
  { id, path }: { id: string; path: string },
): PersistentVolume {
  return provisionedVolume(claim, storageClass, {
    provisioner: provisionerName(id),
    finalizer: folderFinalizer,
    nodeLabel: [storageLabel, id],
    spec: { local: { path }, mountOptions: storageClass.mountOptions },
  });
}

export function hostPathOf({ spec }: PersistentVolume): string | undefined {
  return spec?.local?.path ?? spec?.hostPath?.path;
}

/**
 * - `delete`: remove the folder, and then the volume.
 * - `refuse`: the volume asks for that, but names another path than its own folder.
 * - `letGo`: the volume is being deleted, and its folder stays.
 */
export type Reclaim = "nothing" | "delete" | "refuse" | "letGo";

/** `path` is the folder that a volume of this name is given. */
export function reclaimOf(volume: PersistentVolume, { id, path }: { id: string; path: string }): Reclaim {
  const { metadata = {}, spec = {}, status } = volume;
  if (metadata.annotations?.[provisionedBy] !== provisionerName(id)) return "nothing";
  const wasClaimed = Boolean(spec.claimRef?.uid);
  if (wasClaimed && status?.phase !== "Released" && status?.phase !== "Failed") return "nothing";
  const asksDeletion = wasClaimed && spec.persistentVolumeReclaimPolicy === "Delete";
  if (asksDeletion && spec.local?.path === path) return "delete";
  if (metadata.deletionTimestamp) return metadata.finalizers?.includes(folderFinalizer) ? "letGo" : "nothing";
  return asksDeletion ? "refuse" : "nothing";
}
