/** The credential of a peering: a token of the remote's account, which may ask for its own successor. */

import { ApiError, connectionWithToken, FailureLog, KubeClient, resources } from "../../../exports/kube.ts";
import { backoffMs, type Logger, type ProviderContext, sleep, withDeadline } from "../../../exports/sdk.ts";
import { accountName, peeringPrefix, type PeeringRecord, readRecord, recordRef } from "./record.ts";

/** Calls to the remote wait for a reading, so a home that is down must not hold them up for long. */
const rereadDeadlineMs = 2000;
/** No API server gives less. */
const shortestLifeSeconds = 600;
const lookEveryMs = 60_000;

export async function connectWith(
  { remote }: PeeringRecord,
  token: () => Promise<string>,
  log: Logger,
): Promise<KubeClient> {
  return new KubeClient(await connectionWithToken({ ...remote, source: `the peering with ${remote.server}`, token }), {
    log,
  });
}

/** The client follows the Secret, so it also gets a token that another replica or `farlet peer` has put there. */
export async function connectPeered(home: KubeClient, node: string, log: Logger): Promise<KubeClient> {
  const read = (ms: number): ReturnType<typeof readRecord> =>
    withDeadline(ms, undefined, (signal) => readRecord(home, node, signal));
  const first = await read(Infinity);
  const tokens = [first.token];
  return connectWith(first, async () => tokens.pop() ?? (await read(rereadDeadlineMs)).token, log);
}

/** An API server may give a shorter life than was asked for. */
export async function issueToken(
  remote: KubeClient,
  origin: string,
  expirationSeconds: number,
  signal: AbortSignal,
): Promise<{ token: string; seconds: number }> {
  const request = {
    apiVersion: "authentication.k8s.io/v1",
    kind: "TokenRequest",
    metadata: { namespace: `${peeringPrefix}${origin}`, name: accountName },
    spec: { expirationSeconds },
    status: undefined as { token: string } | undefined,
  };
  const { spec, status } = await remote.create(resources.serviceAccounts, request, { subresource: "token", signal });
  if (!status?.token) throw new Error(`${remote.server.origin} gave no token`);
  const seconds = Math.max(shortestLifeSeconds, Math.min(Number(spec.expirationSeconds) || 0, expirationSeconds));
  return { token: status.token, seconds };
}

/** Renews it now, which shows early whether that works, and then after each third of its life. */
export async function keepRenewing(context: ProviderContext, remote: KubeClient, origin: string): Promise<void> {
  const { client: home, node, log, signal } = context;
  const failures = new FailureLog(remote, log, "renew the remote's credential");
  for (let attempt = 1; !signal.aborted; attempt++) {
    try {
      const { tokenSeconds } = await readRecord(home, node, signal);
      const { token, seconds } = await issueToken(remote, origin, tokenSeconds, signal);
      await home.patch(resources.secrets, recordRef(node), { data: { token: btoa(token) } }, { type: "merge", signal });
      failures.recovered();
      attempt = 0;
      // A timer stands still while its host sleeps, and `farlet peer` may put a token of a shorter life in its place.
      const dueAt = Date.now() + (seconds * 1000) / 3;
      do await sleep(Math.min(dueAt - Date.now(), lookEveryMs), signal);
      while (Date.now() < dueAt && (await readRecord(home, node, signal)).token === token);
    } catch (error) {
      const hasEnded = error instanceof ApiError && error.code === 401;
      if (!signal.aborted)
        failures.failed(hasEnded ? new Error('it has expired, or was revoked: run "farlet peer" again') : error);
      await sleep(backoffMs({ initialMs: 1000, maxMs: 30_000 }, attempt), signal);
    }
  }
  failures.close();
}
