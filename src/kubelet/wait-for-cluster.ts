import type { KubeClient } from "../kube/client.ts";
import { readClusterId } from "../kube/cluster-id.ts";
import { ApiError } from "../kube/errors.ts";
import { messageOf, type Logger } from "../kube/log.ts";
import { backoffMs, sleep } from "../kube/time.ts";

/** Tries until the API server answers, and says each new refusal once. The client reports one that is unreachable. */
export async function waitForCluster(client: KubeClient, log: Logger, signal: AbortSignal): Promise<string> {
  let logged: string | undefined;
  for (let failures = 1; ; failures++) {
    try {
      return await readClusterId(client, { signal });
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof ApiError && logged !== error.message) {
        log.error({ server: client.server.origin, error: messageOf(error) }, "the API server refuses farlet; retrying");
        logged = error.message;
      }
      await sleep(backoffMs({ initialMs: 250, maxMs: 10_000 }, failures), signal);
    }
  }
}
