/**
 * A move that is under way is recorded on the volume that it leaves, in the annotation `moveKey`. One write there both begins the move and takes the
 * volume from its claim, and the users of a namespace cannot forge it.
 */

import { z } from "zod";
import { shortHash } from "../../data/hash.ts";
import { parseJson } from "../../data/parse-json.ts";
import * as resources from "../../kube/api/resources.ts";
import type { PersistentVolume, PersistentVolumeClaim } from "../../kube/api/types.ts";
import { moveKey } from "../../providers/cluster/keys.ts";
import type { Session } from "./session.ts";

const volume = z.object({ name: z.string(), uid: z.string(), policy: z.string() });

const schema = z.object({
  version: z.literal(1),
  /** Names this attempt's own pods and claims. */
  id: z.string(),
  claimUid: z.string(),
  /** What the claim is made again from. */
  claim: z.custom<PersistentVolumeClaim>((value) => typeof value === "object"),
  source: volume,
  /** Once this is there, the copy is proven and the move only goes forward. */
  target: volume.optional(),
  keepsSource: z.boolean(),
});

export type Move = z.output<typeof schema>;
/** With the reclaim policy that it has outside of a move. */
export type MovedVolume = z.output<typeof volume>;

export function moveLabelOf({ namespace, name }: Session["ref"]): string {
  return shortHash(`${namespace}/${name}`, 20);
}

export function movedVolume({ metadata, spec }: PersistentVolume): MovedVolume {
  return {
    name: metadata?.name ?? "",
    uid: metadata?.uid ?? "",
    policy: spec?.persistentVolumeReclaimPolicy ?? "Retain",
  };
}

/** What Kubernetes's own controllers note on a claim about its volume. */
const ofBinding = /^(pv|volume|volume\.beta)\.kubernetes\.io\//;

/** The claim as its author wrote it, without its class, its volume and what that was first filled from. */
export function claimTemplate({ metadata = {}, spec = {} }: PersistentVolumeClaim): PersistentVolumeClaim {
  const { namespace, name, labels, ownerReferences } = metadata;
  const kept = Object.entries(metadata.annotations ?? {}).filter(([key]) => !ofBinding.test(key) && key !== moveKey);
  return {
    metadata: { namespace, name, labels, ownerReferences, annotations: Object.fromEntries(kept) },
    spec: { accessModes: spec.accessModes, resources: spec.resources, volumeMode: spec.volumeMode },
  };
}

/** The metadata of a merge patch that writes the record, or without a move removes it. */
export function recordPatch({ ref }: Session, move: Move | undefined): { labels: object; annotations: object } {
  return {
    labels: { [moveKey]: move ? moveLabelOf(ref) : null },
    annotations: { [moveKey]: move ? JSON.stringify(move) : null },
  };
}

export async function findMove({ client, ref, signal }: Session): Promise<Move | undefined> {
  const labelSelector = `${moveKey}=${moveLabelOf(ref)}`;
  const {
    items: [found],
  } = await client.list(resources.persistentVolumes, { labelSelector, signal });
  if (!found) return undefined;
  const move = schema.safeParse(parseJson(found.metadata?.annotations?.[moveKey])).data;
  const { namespace, name } = move?.claim.metadata ?? {};
  // A provisioner may copy a claim's annotations to its volume, but their author cannot know that volume's UID.
  if (move && move.source.uid === found.metadata?.uid && namespace === ref.namespace && name === ref.name) return move;
  throw new Error(`the annotation ${moveKey} of the volume ${found.metadata?.name} is damaged, or of a later farlet`);
}

/**
 * Says on a claim what the move does with it, or with null no longer. Each note differs, since a change has Kubernetes
 * look at the claim's binding at once, and otherwise that takes up to 15 s.
 */
export async function noteOnClaim(
  { client, signal }: Session,
  claim: PersistentVolumeClaim,
  text: string | null,
): Promise<void> {
  const { namespace, name = "", uid } = claim.metadata ?? {};
  const note = text && `${new Date().toISOString()}: farlet move-claim ${text}.`;
  const patch = { metadata: { uid, annotations: { [moveKey]: note } } };
  await client.patch(resources.persistentVolumeClaims, { namespace, name }, patch, { type: "merge", signal });
}
