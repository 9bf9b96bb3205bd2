/** Changes a running pod's images, and finds when its node has followed. */

import { z } from "zod";
import type { Container, ContainerStatus, Pod } from "../../../exports/kube.ts";
import { parseJson, type Writable } from "../../../exports/sdk.ts";
import { annotation } from "../api/keys.ts";

/** Kuperator's first two fields hang on a new tag of the same digest, so the container's run is recorded too. */
const state = z.object({
  latestImage: z.string().optional(),
  lastImageID: z.string().optional(),
  lastImage: z.string().optional(),
  lastContainerID: z.string().optional(),
  lastRestartCount: z.number().optional(),
});
const record = z.object({ containerStates: z.record(z.string(), state).optional() });

type State = z.infer<typeof state>;

function statesOf({ metadata }: Pod): Map<string, State> {
  return new Map(
    Object.entries(
      record.safeParse(parseJson(metadata.annotations?.[annotation.lastPodStatus])).data?.containerStates ?? {},
    ),
  );
}

function statusOf({ status }: Pod, name: string): ContainerStatus | undefined {
  return status?.containerStatuses?.find((one) => one.name === name);
}

function hasFollowed({ image }: Container, status: ContainerStatus | undefined, last: State): boolean {
  if (!status || (last.lastImageID === undefined && last.lastRestartCount === undefined)) return true;
  if (status.imageID && status.imageID !== last.lastImageID) return true;
  if (last.lastRestartCount === undefined) return status.state?.running !== undefined && status.image === image;
  if (status.restartCount > last.lastRestartCount) return true;
  if (status.containerID && status.containerID !== last.lastContainerID) return true;
  // It was changed back before the node acted.
  return image === last.lastImage && status.state?.running !== undefined;
}

/** Changes the pod. Containers are found by name, since a webhook may have added some. */
export function changeImages(pod: Writable<Pod>, changed: readonly Container[]): void {
  const states = statesOf(pod);
  for (const container of pod.spec.containers) {
    const { name } = container;
    const image = changed.find((one) => one.name === name)?.image;
    if (image === undefined || image === container.image) continue;
    const status = statusOf(pod, name);
    const earlier = states.get(name);
    const hasRun = status && (status.containerID || status.state?.running || status.restartCount > 0);
    const running: State = hasRun
      ? {
          lastImage: container.image,
          lastImageID: status.imageID,
          lastContainerID: status.containerID,
          lastRestartCount: status.restartCount,
        }
      : {};
    states.set(name, {
      ...(earlier && !hasFollowed(container, status, earlier) ? earlier : running),
      latestImage: image,
    });
    container.image = image;
  }
  const text = JSON.stringify({ containerStates: Object.fromEntries(states) });
  pod.metadata.annotations = { ...pod.metadata.annotations, [annotation.lastPodStatus]: text };
}

export function imageAwaited(pod: Pod): string | undefined {
  const states = statesOf(pod);
  for (const container of pod.spec.containers) {
    const status = statusOf(pod, container.name);
    if (hasFollowed(container, status, states.get(container.name) ?? {})) continue;
    const reason = status?.state?.waiting?.reason;
    return `the container ${container.name} to start with ${container.image}${reason ? ` (${reason})` : ""}`;
  }
  return undefined;
}
