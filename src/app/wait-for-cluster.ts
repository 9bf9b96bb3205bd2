import { backoffMs, sleep } from "../async/time.ts";
import { messageOf } from "../data/errors.ts";
import { ApiError } from "../kube/api/errors.ts";
import type { KubeClient } from "../kube/client/client.ts";
import { readClusterId } from "../kube/client/cluster-id.ts";
import type { Logger } from "../telemetry/log.ts";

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
