import { messageOf } from "../../../data/errors.ts";
import { selectsNode } from "../../../kube/api/node-selector.ts";
import * as resources from "../../../kube/api/resources.ts";
import type { PersistentVolume, PersistentVolumeClaim, Pod, Volume } from "../../../kube/api/types.ts";
import { PodRefusedError, WaitingError, type ResolvedVolume } from "../../../sdk/provider.ts";
import type { VolumeInputs } from "./projection.ts";

export function claimNameOf(volume: Volume, pod: Pod): string {
  return volume.persistentVolumeClaim?.claimName ?? `${pod.metadata.name}-${volume.name}`;
}

async function boundClaim(volume: Volume, { pod, reader }: VolumeInputs): Promise<PersistentVolumeClaim> {
  const { namespace, name: podName, uid } = pod.metadata;
  const name = claimNameOf(volume, pod);
  try {
    const [claim] = await reader.read(resources.persistentVolumeClaims, { namespace, name });
    if (!claim) throw new Error(`failed to fetch PVC from API server: persistentvolumeclaims "${name}" not found`);
    const { deletionTimestamp, finalizers, ownerReferences } = claim.metadata ?? {};
    if (deletionTimestamp && !finalizers?.includes("kubernetes.io/pvc-protection")) {
      throw new Error("PVC is being deleted");
    }
    if (volume.ephemeral && !ownerReferences?.some((owner) => owner.controller && owner.uid === uid)) {
      throw new Error(`PVC ${namespace}/${name} was not created for pod ${namespace}/${podName} (pod is not owner)`);
    }
    if (claim.status?.phase !== "Bound" || !claim.spec?.volumeName) throw new Error("PVC is not bound");
    return claim;
  } catch (error) {
    throw new Error(`error processing PVC ${namespace}/${name}: ${messageOf(error)}`, { cause: error });
  }
}

/** Anyone can name a volume in a claim. Only the volume's own `claimRef` says whose it is. */
async function volumeOf(claim: PersistentVolumeClaim, { pod, reader }: VolumeInputs): Promise<PersistentVolume> {
  const name = claim.spec?.volumeName ?? "";
  const [found] = await reader.read(resources.persistentVolumes, { name });
  if (!found) throw new Error(`failed to fetch PV ${name} from API server: persistentvolumes "${name}" not found`);
  const { claimRef, nodeAffinity } = found.spec ?? {};
  if (!claimRef?.uid || claimRef.uid !== claim.metadata?.uid) {
    throw new Error(
      `the claimRef of PV ${name} does not point to PVC ${pod.metadata.namespace}/${claim.metadata?.name}`,
    );
  }
  if (nodeAffinity?.required) {
    const [node] = await reader.read(resources.nodes, { name: pod.spec.nodeName ?? "" });
    if (!node || !selectsNode(nodeAffinity.required, node)) {
      const message = `MountVolume.NodeAffinity check failed for volume "${name}" : no matching NodeSelectorTerms`;
      throw new WaitingError(message, "FailedMount");
    }
  }
  return found;
}

/** The host's path behind a `persistentVolumeClaim` or `ephemeral` volume. */
export async function resolveClaim(volume: Volume, inputs: VolumeInputs): Promise<ResolvedVolume> {
  const claim = await boundClaim(volume, inputs);
  const { metadata, spec = {} } = await volumeOf(claim, inputs);
  const { local, hostPath, volumeMode, mountOptions = [] } = spec;
  const bound = `its claim is bound to the PersistentVolume ${metadata?.name}`;
  if (volumeMode === "Block") throw new PodRefusedError(`${bound}, which is a block device`);
  const modes = claim.spec?.accessModes ?? [];
  if (modes.includes("ReadWriteOncePod") && inputs.takeAlone?.(claimNameOf(volume, inputs.pod)) === false) {
    const cause = "volume uses the ReadWriteOncePod access mode and is already in use by another pod";
    throw new WaitingError(`MountVolume.SetUp failed for volume "${metadata?.name}" : ${cause}`, "FailedMount");
  }
  const onlyReads = modes.length > 0 && modes.every((mode) => mode === "ReadOnlyMany");
  const readOnly = onlyReads || volume.persistentVolumeClaim?.readOnly === true || mountOptions.includes("ro");
  const common = { type: "hostPath", readOnly, persistentVolume: metadata?.name } as const;
  if (local) return { ...common, path: local.path, pathType: "Directory" };
  if (hostPath) return { ...common, path: hostPath.path, pathType: hostPath.type ?? "" };
  throw new PodRefusedError(`${bound}, which is neither of the kind local nor hostPath`);
}
