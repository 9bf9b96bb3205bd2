/** Restarts containers in place. Kubernetes has no call for that, but a node restarts one whose image is spelled anew. */

import { z } from "zod";
import type { ContainerStatus, Pod } from "../../../exports/kube.ts";
import { parseJson } from "../../../exports/sdk.ts";
import type { PodDraft } from "../plan/draft.ts";

const mark = "restarted";
const longestTag = 128;
const reference = /^(?<repository>[^@]+?)(?::(?<tag>\w[\w.-]*))?(?:@(?<digest>sha\d+:[a-f0-9]+))?$/;

/**
 * Another spelling of the very image that runs: with its digest, beside which a tag means nothing. Undefined if the
 * node tells no digest under that repository.
 */
export function respelled(image: string, imageID: string): string | undefined {
  const { repository, tag, digest } = reference.exec(image)?.groups ?? {};
  if (!repository) return undefined;
  if (digest) {
    if (tag === mark) return `${repository}@${digest}`;
    const marked = tag ? `${tag.slice(0, longestTag - mark.length - 1)}-${mark}` : mark;
    return `${repository}:${tag?.endsWith(`-${mark}`) ? tag.slice(0, -mark.length - 1) : marked}@${digest}`;
  }
  const running = reference.exec(imageID.replace(/^docker-pullable:\/\//, ""))?.groups;
  const isSame = `/${running?.["repository"]}`.endsWith(`/${repository.replace(/^docker\.io\//, "")}`);
  return isSame && running?.["digest"] ? `${image}@${running["digest"]}` : undefined;
}

function statusOf({ status }: Pod, name: string): ContainerStatus | undefined {
  return status?.containerStatuses?.find((one) => one.name === name);
}

function nextImage(pod: Pod, name: string): string | undefined {
  const image = pod.spec.containers.find((one) => one.name === name)?.image;
  const imageID = statusOf(pod, name)?.imageID;
  return image && imageID ? respelled(image, imageID) : undefined;
}

/** The first of these containers that cannot restart in place. */
export function unrestartable(pod: Pod, names: readonly string[]): string | undefined {
  return names.find((name) => nextImage(pod, name) === undefined);
}

/** Records the containers' restart counts in the annotation `key`, in the same write. */
export function restart(pod: PodDraft, names: readonly string[], key: string): void {
  for (const container of pod.edit().spec.containers)
    if (names.includes(container.name)) container.image = nextImage(pod.stored, container.name);
  const counts = names.map((name) => [name, statusOf(pod.stored, name)?.restartCount ?? 0]);
  pod.setAnnotation(key, JSON.stringify(Object.fromEntries(counts)));
}

const counts = z.record(z.string(), z.number());

export function hasRestarted(pod: Pod, key: string): boolean {
  const before = counts.safeParse(parseJson(pod.metadata.annotations?.[key])).data ?? {};
  return Object.entries(before).every(([name, count]) => (statusOf(pod, name)?.restartCount ?? 0) > count);
}
