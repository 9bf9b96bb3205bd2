/** A claim at home grows by asking its remote claim to, and shows only what that one has. */

import {
  ApiError,
  type EventRecorder,
  isForbidden,
  type KubeClient,
  objectReference,
  parseQuantity,
  type PersistentVolume,
  type PersistentVolumeClaim,
  resources,
  sameJson,
  timestamp,
} from "../../../exports/kube.ts";
import { messageOf } from "../../../exports/sdk.ts";
import type { Remote } from "../remote/remote.ts";
import { madeAnnotation } from "./volume-objects.ts";

interface Progress {
  /** What the remote claim has, if that is known. */
  capacity?: string;
  conditions: { type: string; message?: string }[];
}

const [resizing, failed] = ["Resizing", "ControllerResizeError"];
const errors = new Set([failed, "NodeResizeError"]);
const aboutResize = new Set([resizing, "FileSystemResizePending", ...errors]);

/** The rights in the remote let a claim be read, and not watched. One that has waited long is asked less often. */
const pollMs = { least: 500, most: 30_000 };

const sizeOf = (text: string | undefined): bigint => parseQuantity(text ?? "0");
const requestOf = ({ spec }: PersistentVolumeClaim): string | undefined => spec?.resources?.requests?.["storage"];

export function isExpanding(claim: PersistentVolumeClaim): boolean {
  const { phase, capacity } = claim.status ?? {};
  return phase === "Bound" && sizeOf(requestOf(claim)) > sizeOf(capacity?.["storage"]);
}

async function expandThere(remote: Remote, { metadata }: PersistentVolume, storage: string): Promise<Progress> {
  const { client, signal } = remote;
  const ref = { namespace: metadata?.annotations?.[madeAnnotation], name: metadata?.name ?? "" };
  const unused = { conditions: [{ type: resizing, message: "It grows once a pod has used it." }] };
  if (!ref.namespace) return unused;
  await remote.confirm();
  let there = await client.find(resources.persistentVolumeClaims, ref, { signal });
  if (!there || !remote.owns(there))
    return { conditions: [{ type: failed, message: `The remote claim ${ref.namespace}/${ref.name} is gone.` }] };
  if (there.status?.phase !== "Bound") return unused;
  const capacity = there.status.capacity?.["storage"];
  if (sizeOf(capacity) >= sizeOf(storage)) return { capacity, conditions: [] };
  if (sizeOf(requestOf(there)) !== sizeOf(storage)) {
    const patch = { metadata: { uid: there.metadata?.uid }, spec: { resources: { requests: { storage } } } };
    there = await client.patch(resources.persistentVolumeClaims, ref, patch, { type: "merge", signal });
  }
  const conditions = (there.status?.conditions ?? [])
    .filter(({ type, status }) => aboutResize.has(type) && status === "True")
    .map(({ type, message }) => ({ type, message: message && `In the remote cluster: ${message}` }));
  const waiting = { type: resizing, message: `The remote cluster has been asked for ${storage}.` };
  return { capacity, conditions: conditions.length > 0 ? conditions : [waiting] };
}

/** Takes one step, and says when to take the next. */
export async function expandClaim(
  claim: PersistentVolumeClaim,
  volume: PersistentVolume,
  { home, remote, events }: { home: KubeClient; remote: Remote; events: EventRecorder },
): Promise<{ againInMs: number }> {
  const { namespace, name = "", uid, resourceVersion } = claim.metadata ?? {};
  const tell = (type: "Normal" | "Warning", reason: string, message: string): void =>
    events.record(objectReference(resources.persistentVolumeClaims, claim), { type, reason, message });
  const progress = await expandThere(remote, volume, requestOf(claim) ?? "").catch((error: unknown): Progress => {
    if (!(error instanceof ApiError) || error.code >= 500 || error.code === 429) throw error;
    return { conditions: [{ type: failed, message: `The remote cluster refuses: ${error.message}` }] };
  });

  const before = claim.status?.conditions ?? [];
  const ours = progress.conditions.map((condition) => ({
    ...condition,
    status: "True",
    lastTransitionTime: before.find(({ type }) => type === condition.type)?.lastTransitionTime ?? timestamp(Date.now()),
  }));
  const conditions = [...before.filter(({ type }) => !aboutResize.has(type)), ...ours];
  const hasGrown = sizeOf(progress.capacity) > sizeOf(claim.status?.capacity?.["storage"]);
  if (hasGrown || !sameJson(before, conditions)) {
    for (const { type, message = type } of ours) if (errors.has(type)) tell("Warning", "VolumeResizeFailed", message);
    const capacity = hasGrown ? { storage: progress.capacity } : undefined;
    const options = { type: "merge", signal: remote.signal } as const;
    if (capacity) {
      const patch = { metadata: { uid: volume.metadata?.uid }, spec: { capacity } };
      await home.patch(resources.persistentVolumes, { name: volume.metadata?.name ?? "" }, patch, options);
    }
    const patch = { metadata: { uid, resourceVersion }, status: { capacity, conditions } };
    await home
      .patch(resources.persistentVolumeClaims, { namespace, name }, patch, { ...options, subresource: "status" })
      .catch((error: unknown) => {
        if (isForbidden(error))
          tell("Warning", "VolumeResizeFailed", `Its status cannot be written: ${messageOf(error)}`);
        throw error;
      });
    if (hasGrown) tell("Normal", "VolumeResizeSuccessful", `The remote claim has ${progress.capacity}.`);
  }
  const waitedMs = Date.now() - Math.max(0, ...ours.map(({ lastTransitionTime }) => Date.parse(lastTransitionTime)));
  return { againInMs: Math.min(pollMs.most, Math.max(pollMs.least, waitedMs / 4)) };
}
