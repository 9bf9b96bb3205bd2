import { sleep } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import { ApiError, NetworkError } from "../../kube/api/errors.ts";
import * as resources from "../../kube/api/resources.ts";
import type { KubeClient } from "../../kube/client/client.ts";

/** What every step of a move has at hand. All of it happens at home: farlet passes pods and streams on to a remote. */
export interface Session {
  client: KubeClient;
  /** The claim. */
  ref: { namespace: string; name: string };
  timeoutMs: number;
  signal: AbortSignal;
  say(this: void, line: string): void;
}

const pollMs = 200;

function mayPass(error: unknown): boolean {
  return error instanceof NetworkError || (error instanceof ApiError && (error.code >= 500 || error.code === 409));
}

/** Repeats `look` until it names nothing that is lacking. A conflict or an outage counts as such. */
export async function waitFor({ timeoutMs, signal }: Session, look: () => Promise<string | undefined>): Promise<void> {
  const dueAt = performance.now() + timeoutMs;
  for (let round = 1; ; round++) {
    signal.throwIfAborted();
    const lacking = await look().catch((error: unknown) => {
      if (!mayPass(error)) throw error;
      return messageOf(error);
    });
    if (lacking === undefined) return;
    if (performance.now() >= dueAt) throw new Error(`after ${timeoutMs / 1000} s, ${lacking}`);
    await sleep(Math.min(pollMs + 20 * round, 2000), signal);
  }
}

/** The latest warning about an object, as the end of a sentence. */
export async function lastWarning({ client, ref, signal }: Session, name: string): Promise<string> {
  const fieldSelector = `involvedObject.name=${name},type=Warning`;
  const listed = await client
    .list(resources.events, { namespace: ref.namespace, fieldSelector, signal })
    .catch(() => {});
  const message = listed?.items.at(-1)?.message;
  return message ? `: ${message}` : "";
}

/** The pods that hold the claim. One that has no node yet has not seen the volume, and cannot get one during a move. */
export async function requireUnused({ client, ref, signal }: Session): Promise<void> {
  const { items } = await client.list(resources.pods, { namespace: ref.namespace, signal });
  const users = items.filter(
    ({ metadata, spec }) =>
      spec.nodeName &&
      spec.volumes?.some(({ name, ephemeral, persistentVolumeClaim }) =>
        ephemeral ? `${metadata.name}-${name}` === ref.name : persistentVolumeClaim?.claimName === ref.name,
      ),
  );
  if (users.length === 0) return;
  const names = users.map(({ metadata }) => metadata.name).join(", ");
  throw new Error(
    `the claim ${ref.name} is in use by the pod ${names}: scale its workload to 0, or delete the pod if it has finished`,
  );
}
