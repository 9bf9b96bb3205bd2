/** The steps of a move. Up to the proof of the copy it can only be undone, and from then on only be finished. */

import * as resources from "../../kube/api/resources.ts";
import type { PersistentVolume } from "../../kube/api/types.ts";
import { moveKey } from "../../providers/cluster/keys.ts";
import { amendRecord, changeVolume, findVolume, getVolume, handOver, reservation } from "./binding.ts";
import { helperName, removeHelpers, startPod, stopPod, untilBound } from "./helpers.ts";
import { describePlace, isOnUnknownNode } from "./place.ts";
import type { Plan } from "./plan.ts";
import { claimTemplate, type Move, movedVolume, noteOnClaim, recordPatch } from "./record.ts";
import { requireUnused, type Session, waitFor } from "./session.ts";
import { copyFiles, digestOf, isEmpty } from "./transfer.ts";

/** Gives the volume to a claim of the move's own. The old claim is then Lost, so no pod is scheduled with it or mounts it. */
async function lock(session: Session, { id, claim, volume, claims, to, keepsSource }: Plan): Promise<Move> {
  const { client, ref, signal } = session;
  const claimUid = claim.metadata?.uid ?? "";
  const move: Move = {
    version: 1,
    id,
    claimUid,
    claim: claimTemplate(claim),
    source: movedVolume(volume),
    keepsSource,
  };
  const name = helperName(id, "from");
  await waitFor(session, async () => {
    const now = await getVolume(session, move.source);
    // The answer to an earlier try may have been lost.
    if (now.spec?.claimRef?.name === name) return undefined;
    if (now.spec?.claimRef?.uid !== claimUid || movedVolume(now).policy !== move.source.policy)
      throw new Error(`somebody has just changed the volume ${move.source.name}`);
    await changeVolume(session, now, reservation({ ...ref, name }, recordPatch(session, move)));
    return undefined;
  });
  await client.create(resources.persistentVolumeClaims, claims.from, { signal });
  await waitFor(session, async () => {
    const own = await client.get(resources.persistentVolumeClaims, { ...ref, name }, { signal });
    const old = await client.get(resources.persistentVolumeClaims, ref, { signal });
    if (own.status?.phase !== "Bound") await noteOnClaim(session, own, "reads the old volume through this claim");
    else if (old.status?.phase !== "Lost" || !old.metadata?.annotations?.[moveKey])
      await noteOnClaim(session, old, `has locked this claim, to give it a volume ${describePlace(to)}`);
    else return undefined;
    return `the controller manager has not locked the claim ${ref.name}`;
  });
  // One may have started since the first look.
  await requireUnused(session);
  return move;
}

/** Gives the new volume, once it is proven to hold what the old one does. */
async function copy(
  session: Session,
  { id, volume, claims, isPinned, keepsOwners, podFor, to: place }: Plan,
): Promise<{ target: PersistentVolume; mayBeElsewhere: boolean }> {
  const { client, signal, say } = session;
  const [from, to, check] = [helperName(id, "from"), helperName(id, "to"), helperName(id, "check")];
  const newVolume = async (): Promise<PersistentVolume> =>
    client.get(resources.persistentVolumes, { name: await untilBound(session, to) }, { signal });
  await client.create(resources.persistentVolumeClaims, claims.to, { signal });
  const writer = podFor("to", isPinned ? await newVolume() : undefined);
  await startPod(session, writer);
  await startPod(session, podFor("from", volume));
  say(`Copied ${Math.ceil((await copyFiles(session, from, to, keepsOwners)) / 2 ** 20)} MiB.`);

  // Another pod reads the copy, so that it counts only if it has outlived the one that wrote it.
  const target = await newVolume();
  await stopPod(session, to);
  await startPod(session, podFor("check", target));
  const [original, copied] = await Promise.all([
    digestOf(session, from, keepsOwners),
    digestOf(session, check, keepsOwners),
  ]);
  if (original !== copied)
    throw new Error(
      "the copy differs: the new volume may not keep owners (see --ignore-owners), modes or links, or the old one has changed",
    );
  say(`Both volumes have the checksum ${copied}.`);
  // A remote does not show whether its volumes are folders of one node.
  const mayBeElsewhere = isOnUnknownNode(target, place) || (await isEmpty(session, from));
  await Promise.all([stopPod(session, from), stopPod(session, check)]);
  return { target, mayBeElsewhere };
}

/** Ends with a record that `settle` finishes. */
export async function copyAndProve(session: Session, plan: Plan): Promise<void> {
  const { ref, say } = session;
  const move = await lock(session, plan);
  say(`Locked the claim ${ref.name}. It shows as Lost until the move ends.`);
  const { target, mayBeElsewhere } = await copy(session, plan);
  if (mayBeElsewhere) say("The old volume is kept, in case its data or the copy is in the folder of another node.");
  await requireUnused(session);
  await amendRecord(session, move, { target: movedVolume(target), keepsSource: move.keepsSource || mayBeElsewhere });
}

async function retainedCopy({ client, ref, signal }: Session, id: string): Promise<string | undefined> {
  const claim = await client.find(resources.persistentVolumeClaims, { ...ref, name: helperName(id, "to") }, { signal });
  const name = claim?.spec?.volumeName;
  const volume = name ? await client.find(resources.persistentVolumes, { name }, { signal }) : undefined;
  return volume?.spec?.persistentVolumeReclaimPolicy === "Retain" ? name : undefined;
}

/** Takes a recorded move to its end: forward if its copy is proven and still there, and otherwise back. */
export async function settle(session: Session, move: Move): Promise<"finished" | "undone"> {
  const { ref, say } = session;
  const { source, id, keepsSource } = move;
  const copied = move.target && (await findVolume(session, move.target));
  const isReclaimed = copied?.status?.phase !== "Bound" && copied?.spec?.persistentVolumeReclaimPolicy !== "Retain";
  const target = isReclaimed || copied?.metadata?.deletionTimestamp ? undefined : move.target;
  const setPolicy = (volume: typeof source, policy: string, metadata?: ReturnType<typeof recordPatch>): Promise<void> =>
    waitFor(session, async () => {
      await changeVolume(session, await getVolume(session, volume), {
        metadata,
        spec: { persistentVolumeReclaimPolicy: policy },
      });
      return undefined;
    });

  if (!target) {
    const partial = await retainedCopy(session, id);
    await removeHelpers(session, id);
    if (partial)
      say(`The volume ${partial} may hold a part of the files, and its policy is Retain: delete it yourself.`);
    await handOver(session, move, source);
    await setPolicy(source, source.policy, recordPatch(session, undefined));
    say(`The claim ${ref.name} has its volume ${source.name} again, unchanged.`);
    return "undone";
  }
  await setPolicy(target, "Retain");
  await removeHelpers(session, id);
  await handOver(session, move, target);
  // Whoever had the old volume retained wants that of the new one too.
  await setPolicy(target, source.policy === "Retain" ? source.policy : target.policy);
  await setPolicy(source, keepsSource ? "Retain" : source.policy, recordPatch(session, undefined));
  say(`The claim ${ref.name} has the volume ${target.name}.`);
  say(keepsSource ? `The old volume ${source.name} is kept.` : `The old volume ${source.name} is being deleted.`);
  return "finished";
}
