/** What the webhook tells the controller of a delete or an eviction that it holds. They may be in different replicas. */

import { z } from "zod";
import type { Pod } from "../../../exports/kube.ts";
import { parseJson } from "../../../exports/sdk.ts";
import { annotation } from "../api/keys.ts";

export const requestOperation = "deletion-request";

/** It lapses at `until`, so that a pod returns to service if its caller gives up, or is refused after all. */
const request = z.object({ type: z.enum(["delete", "evict"]), since: z.number(), until: z.number() });

export type DeletionRequest = z.output<typeof request>;

export function deletionRequestOf({ metadata }: Pod, now: number): DeletionRequest | undefined {
  const text = metadata.annotations?.[annotation.deletionRequest];
  const found = text === undefined ? undefined : request.safeParse(parseJson(text)).data;
  return found && now < found.until ? found : undefined;
}
