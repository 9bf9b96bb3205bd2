import { pods, type ObjectRef } from "../api/resources.ts";
import type { KubeClient } from "./client.ts";

/** farlet itself cuts the log at `limitBytes`. */
export interface LogOptions {
  follow: boolean;
  /** Asks for the run before the latest one that was started. */
  previous: boolean;
  timestamps: boolean;
  /** 0 asks for none of the lines so far. */
  tailLines: number | undefined;
  since: Date | undefined;
  signal: AbortSignal;
}

/** A container's log through the API server, at the pace of its reader. */
export async function* podLog(
  client: KubeClient,
  pod: ObjectRef,
  container: string,
  { follow, previous, timestamps, tailLines, since, signal }: LogOptions,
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
