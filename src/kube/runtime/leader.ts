import { childController } from "../../async/abort.ts";
import { messageOf } from "../../data/errors.ts";
import type { KubeClient } from "../client/client.ts";
import { LeaseWatch, type SeenLease } from "./lease-watch.ts";
import { LeaseHolder, type LeaseOptions } from "./lease.ts";

export interface Term {
  /** Aborts before another may lead. */
  signal: AbortSignal;
  /** Ask before an act that must not follow a pause of the process: the signal hears of a pause only a moment later. */
  holds(this: void): boolean;
  /** Ends the term, and has the Lease released once `lead` has settled. */
  resign(this: void): void;
}

export interface Election extends Omit<LeaseOptions, "fenced"> {
  signal: AbortSignal;
  /** Called for each term. The Lease is given up only once it has settled, which it must when the term ends. */
  lead(term: Term): Promise<void>;
  /** Another leads. */
  onStandby?(): void;
  /** How long a Lease that is free, or has run out, is left to others. */
  patienceMs?(seen: SeenLease): number;
}

/** Has one process at a time do a job. Resolves once the signal has aborted and the Lease is released. */
export async function runElection(client: KubeClient, election: Election): Promise<void> {
  const { namespace, name, identity, log, signal } = election;
  const lease = new LeaseHolder(client, { ...election, fenced: true });
  const watch = new LeaseWatch(client, { namespace, fieldSelector: `metadata.name=${name}`, identity, log, signal });
  let leader: string | undefined;
  const standBy = (holder: string): void => {
    if (holder !== leader) log.info({ lease: name, holder }, "another replica leads; standing by");
    leader = holder;
    election.onStandby?.();
  };
  const turn = watch.turnFor(name, (seen) => election.patienceMs?.(seen) ?? 0, standBy);
  try {
    for (;;) {
      await lease.acquire(signal, turn).catch(() => {});
      if (signal.aborted) return;
      leader = undefined;
      const term = childController(signal);
      const holds = (): boolean => {
        if (!lease.isSafe) term.abort();
        return !term.signal.aborted;
      };
      let hasResigned = false;
      const resign = (): void => {
        hasResigned = true;
        term.abort();
      };
      const keeping = lease
        .keep(term.signal)
        .catch((error: unknown) => log.warn({ error: messageOf(error) }, "no longer leading"))
        .finally(() => term.abort());
      try {
        await Promise.all([election.lead({ signal: term.signal, holds, resign }), keeping]);
      } finally {
        term.abort();
        await keeping;
      }
      if (hasResigned) await lease.release();
    }
  } finally {
    await lease.release();
  }
}
