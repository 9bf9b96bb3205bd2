import type { KubeClient } from "./client.ts";
import { pods, type ObjectRef } from "./resources.ts";

export interface PodLogOptions {
  follow: boolean;
  previous: boolean;
  timestamps: boolean;
  tailLines: number | undefined;
  since: Date | undefined;
  signal: AbortSignal;
}

/** A container's log through the API server, at the pace of its reader. */
export async function* podLog(
  client: KubeClient,
  pod: ObjectRef,
  container: string,
  { follow, previous, timestamps, tailLines, since, signal }: PodLogOptions,
): AsyncGenerator<Buffer> {
  const parameters = {
    container,
    follow: `${follow}`,
    previous: `${previous}`,
    timestamps: `${timestamps}`,
    tailLines: tailLines?.toString(),
    sinceTime: since?.toISOString(),
  };
  yield* (await client.read(pods, pod, { subresource: "log", parameters, signal })) as AsyncIterable<Buffer>;
}
