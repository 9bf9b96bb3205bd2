/**
 * Passes volumes between claims. A volume has the policy Retain for as long as it is between two, so that no state in
 * which a crash can leave it has it deleted.
 */

import { parseJson } from "../../data/parse-json.ts";
import { valueAt } from "../../data/value-at.ts";
import { ignoreConflict, ignoreNotFound, isForbidden } from "../../kube/api/errors.ts";
import * as resources from "../../kube/api/resources.ts";
import type { PersistentVolume } from "../../kube/api/types.ts";
import { moveKey } from "../../providers/cluster/keys.ts";
import { claimTemplate, type Move, type MovedVolume, noteOnClaim, recordPatch } from "./record.ts";
import { requireUnused, type Session, waitFor } from "./session.ts";

/** With this, Kubernetes would offer the volume to any claim once it finds that its own has another. */
const boundByController = "pv.kubernetes.io/bound-by-controller";

interface Change {
  metadata?: { labels?: object; annotations?: object };
  spec?: object;
}

/** Fails with a conflict if the volume has changed since it was read. */
export async function changeVolume(
  { client, signal }: Session,
  volume: PersistentVolume,
  change: Change,
): Promise<void> {
  const { name = "", resourceVersion } = volume.metadata ?? {};
  const patch = { ...change, metadata: { ...change.metadata, resourceVersion } };
  await client.patch(resources.persistentVolumes, { name }, patch, { type: "merge", signal });
}

export async function findVolume(
  { client, signal }: Session,
  { name, uid }: MovedVolume,
): Promise<PersistentVolume | undefined> {
  const found = await client.find(resources.persistentVolumes, { name }, { signal });
  return found?.metadata?.uid === uid ? found : undefined;
}

export async function getVolume(session: Session, volume: MovedVolume): Promise<PersistentVolume> {
  const found = await findVolume(session, volume);
  if (!found) throw new Error(`the volume ${volume.name} has been deleted`);
  return found;
}

/** Fails unless the record is still this move's, and gives it as it now is. */
export async function amendRecord(session: Session, move: Move, change: Partial<Move>): Promise<Move> {
  const amended = { ...move, ...change };
  await waitFor(session, async () => {
    const volume = await getVolume(session, move.source);
    if (valueAt(parseJson(volume.metadata?.annotations?.[moveKey]), ["id"]) !== move.id)
      throw new Error("another command has taken the move over");
    await changeVolume(session, volume, { metadata: recordPatch(session, amended) });
    return undefined;
  });
  return amended;
}

/** Keeps a volume for the claim of that name, and without `uid` for whichever comes to have it. */
export function reservation(
  claim: { namespace: string; name: string; uid?: string },
  { labels, annotations }: Change["metadata"] = {},
): Change {
  return {
    metadata: { labels, annotations: { ...annotations, [boundByController]: null } },
    spec: { persistentVolumeReclaimPolicy: "Retain", claimRef: { uid: null, resourceVersion: null, ...claim } },
  };
}

/** Resolves once the volume is bound to a claim of the old name. The old claim is replaced unless it names that volume. */
export async function handOver(session: Session, recorded: Move, to: MovedVolume): Promise<void> {
  let move = recorded;
  const { client, ref, signal } = session;
  const claims = resources.persistentVolumeClaims;
  await waitFor(session, async () => {
    const [claim, volume] = await Promise.all([client.find(claims, ref, { signal }), getVolume(session, to)]);
    const { uid = "", deletionTimestamp, annotations } = claim?.metadata ?? {};
    const { claimRef, storageClassName = "" } = volume.spec ?? {};
    const isItsClaim = claim?.spec?.volumeName === to.name && !deletionTimestamp;
    const waiting = `the claim ${ref.name} is not bound to the volume ${to.name}`;
    if (isItsClaim && claimRef?.uid === uid) {
      const isBound = claim.status?.phase === "Bound" && volume.status?.phase === "Bound";
      if (!isBound || annotations?.[moveKey])
        await noteOnClaim(session, claim, isBound ? null : "is unlocking this claim");
      return isBound ? undefined : waiting;
    }
    if (isItsClaim) {
      await changeVolume(session, volume, reservation({ ...ref, uid }));
    } else if (claimRef?.name !== ref.name || (claimRef.uid && claimRef.uid !== uid)) {
      // Before the old claim goes, so that one which a StatefulSet makes in that moment gets this volume too.
      await changeVolume(session, volume, reservation(ref));
    } else if (!claim) {
      const spec = { ...move.claim.spec, storageClassName, volumeName: to.name };
      // A quota may still count the claims that have just gone.
      const refusal = await client.create(claims, { ...move.claim, spec }, { signal }).then(
        () => undefined,
        (error: unknown) => (isForbidden(error) ? error.message : ignoreConflict(error)),
      );
      return refusal ?? waiting;
    } else if (deletionTimestamp) {
      return requireUnused(session).then(
        () => `the old claim ${ref.name} has not gone`,
        (error: Error) => error.message,
      );
    } else if (uid === move.claimUid) {
      // Its owners may have changed, and one that has gone would take the new claim with it.
      move = await amendRecord(session, move, { claim: claimTemplate(claim) });
      const { resourceVersion } = claim.metadata ?? {};
      await client.delete(claims, ref, { uid, resourceVersion, signal }).catch(ignoreNotFound);
    } else if (claim.spec?.volumeName) {
      throw new Error(
        `somebody has made another claim ${ref.name}, which may hold newer data, while the former data is in the volume ${to.name}. ` +
          `To get that back, save the newer data, delete the claim, and run this again. To keep the new claim, run "kubectl label pv ${move.source.name} ${moveKey}-"`,
      );
    }
    return waiting;
  });
}
