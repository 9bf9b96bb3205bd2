/** The claims whose data is in the remote, and what `unpeer` does with each. */

import { ignoreNotFound } from "../../kube/api/errors.ts";
import { controllerOf } from "../../kube/api/owners.ts";
import * as resources from "../../kube/api/resources.ts";
import type { PersistentVolume, PersistentVolumeClaim } from "../../kube/api/types.ts";
import { provisionerOf, volumeFinalizer } from "../../providers/cluster/copies/volume-objects.ts";
import { originLabel } from "../../providers/cluster/keys.ts";
import { isOurs } from "../../providers/cluster/remote/ownership.ts";
import { type Cluster, remove } from "./clusters.ts";

export interface PeeredClaim {
  /** At home. A retained volume may have none, and a remote claim may have neither. */
  claim: PersistentVolumeClaim | undefined;
  volume: PersistentVolume | undefined;
  there: PersistentVolumeClaim | undefined;
  /** It goes in any case: with its pod, or since its claim has been deleted. */
  isDoomed: boolean;
}

const pathOf = ({ metadata }: PersistentVolumeClaim): string => `${metadata?.namespace}/${metadata?.name}`;

export async function peeredClaims(
  home: Cluster,
  remote: Cluster | undefined,
  origin: string,
  signal: AbortSignal,
): Promise<PeeredClaim[]> {
  const [volumes, claims, remoteClaims] = await Promise.all([
    home.client.list(resources.persistentVolumes, { signal }),
    home.client.list(resources.persistentVolumeClaims, { signal }),
    remote?.client.list(resources.persistentVolumeClaims, { labelSelector: `${originLabel}=${origin}`, signal }),
  ]);
  const byUid = new Map(claims.items.map((claim) => [claim.metadata?.uid, claim]));
  const far = new Map(remoteClaims?.items.filter((one) => isOurs(origin, one)).map((one) => [one.metadata?.name, one]));
  const withVolumes = volumes.items
    .filter(({ spec }) => spec?.csi?.driver === provisionerOf(origin))
    .map((volume): PeeredClaim => {
      const { claimRef, persistentVolumeReclaimPolicy } = volume.spec ?? {};
      const [claim, there] = [byUid.get(claimRef?.uid), far.get(volume.metadata?.name)];
      far.delete(volume.metadata?.name);
      const isGoing = claim
        ? claim.metadata?.deletionTimestamp !== undefined || controllerOf(claim)?.kind === "Pod"
        : claimRef?.uid !== undefined;
      return { claim, volume, there, isDoomed: isGoing && persistentVolumeReclaimPolicy === "Delete" };
    });
  return [
    ...withVolumes,
    ...Array.from(far.values(), (there) => ({ claim: undefined, volume: undefined, there, isDoomed: false })),
  ];
}

export function describeClaim({ claim, volume, there }: PeeredClaim): string {
  const size = (claim ?? there)?.spec?.resources?.requests?.["storage"];
  const atHome = claim
    ? `the claim ${pathOf(claim)}`
    : volume
      ? `the volume ${volume.metadata?.name}`
      : "no claim at home";
  return `${atHome}${size ? ` (${size})` : ""}${there ? `, in the remote as ${pathOf(there)}` : ""}`;
}

/** The volume goes last, since it is how a later run finds the rest. */
export async function deleteClaim(
  { claim, volume, there }: PeeredClaim,
  [home, remote]: [Cluster, Cluster | undefined],
  signal: AbortSignal,
): Promise<void> {
  if (remote) await remove(remote, resources.persistentVolumeClaims, [there], { signal });
  await remove(home, resources.persistentVolumeClaims, [claim], { signal });
  await remove(home, resources.persistentVolumes, [volume], { signal });
  const [name, patch] = [
    volume?.metadata?.name,
    { metadata: { "$deleteFromPrimitiveList/finalizers": [volumeFinalizer] } },
  ];
  if (name)
    await home.client
      .patch(resources.persistentVolumes, { name }, patch, { type: "strategic", signal })
      .catch(ignoreNotFound);
}
