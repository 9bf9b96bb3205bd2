import { onAbort } from "../../async/abort.ts";
import { asLabelValue } from "../../kube/api/names.ts";
import { managedByFarlet } from "../../kube/api/owners.ts";
import type { KubeClient } from "../../kube/client/client.ts";
import { runElection, type Election, type Term } from "../../kube/runtime/leader.ts";
import { nodeLeaseNamespace } from "../../kube/runtime/lease.ts";
import type { Logger } from "../../telemetry/log.ts";
import { BackendReadiness, type HealthChecks } from "./backend-readiness.ts";
import { Members } from "./members.ts";
import { ReplicaGroup } from "./replica-group.ts";

/** On the Lease of a job that replicas take turns at, with the job's name. */
export const roleLabel = "farlet.io/role";

export function entryJob(entry: string): string {
  return `entry-${entry}`;
}

export function leaseOfJob(job: string): { namespace: string; name: string } {
  return { namespace: nodeLeaseNamespace, name: `farlet-${asLabelValue(job)}` };
}

export interface ReplicaOptions {
  client: KubeClient;
  identity: string;
  /** Of each Lease. */
  durationMs: number;
  log: Logger;
  signal: AbortSignal;
  /** Takes a task that a stop waits for, and whose failure ends farlet. */
  background(this: void, task: Promise<void>): void;
}

type Work = (term: Term, begun: () => void) => Promise<void>;

/** This process among others with the same configuration, and the two ways in which they divide a job. */
export class Replica {
  /** Those that it takes turns at, and whether it leads now. */
  readonly jobs: Map<string, boolean>;
  /** Of each entry that replicas share. */
  readonly readiness: Map<string, BackendReadiness>;
  readonly #options: ReplicaOptions;

  constructor(options: ReplicaOptions, whole?: Replica) {
    this.#options = options;
    this.jobs = whole?.jobs ?? new Map<string, boolean>();
    this.readiness = whole?.readiness ?? new Map<string, BackendReadiness>();
  }

  /** For an entry that may end before farlet does. Call `forget` once its tasks have ended. */
  within(lifetime: Pick<ReplicaOptions, "signal" | "background">): Replica {
    return new Replica({ ...this.#options, ...lifetime }, this);
  }

  forget(entry: string): void {
    this.readiness.delete(entry);
    this.jobs.delete(entryJob(entry));
  }

  /** Each replica serves some of the entry's nodes. */
  async share(
    entry: string,
    scope: string | undefined,
    checks: HealthChecks,
    onMessage: (node: string, message: string) => void,
  ): Promise<ReplicaGroup> {
    const group = new ReplicaGroup({ ...this.#optionsFor(entry), scope, onMessage }, checks);
    this.readiness.set(entry, group.readiness);
    this.#options.background(group.run());
    await group.readiness.assessed;
    return group;
  }

  /** One replica at a time serves all of the entry's nodes: one that can, if there is any. Resolves as `takeTurns` does. */
  async standBy(entry: string, checks: HealthChecks, work: Work): Promise<void> {
    const options = this.#optionsFor(entry);
    let current: Term | undefined;
    /** Another is known to have had the job, so it may be back in a moment. */
    let isSuccessor = false;
    const members = new Members({ ...options, onChange: () => readiness.reassess(), onMessage() {} });
    const readiness = new BackendReadiness({
      ...options,
      ...checks,
      members,
      onShouldYield(): void {
        if (!current?.holds()) return;
        options.log.warn({}, "handing the nodes over to a replica that can serve them");
        readiness.yielded();
        current.resign();
      },
    });
    this.readiness.set(entry, readiness);
    options.background(members.run());
    options.background(readiness.run());
    await readiness.assessed;
    const lead: Work = (term, begun) => {
      [current, isSuccessor] = [term, false];
      readiness.resumed();
      return work(term, begun);
    };
    const begun = this.takeTurns(entryJob(entry), lead, ({ holder }) => {
      isSuccessor ||= holder !== undefined;
      return isSuccessor || readiness.standsAside ? readiness.patienceMs(!holder) : 0;
    });
    if (!readiness.standsAside) await begun;
  }

  /** One replica at a time does the job. Resolves once it has called `begun`, another has the job, or farlet ends. */
  takeTurns(job: string, work: Work, patienceMs?: Election["patienceMs"]): Promise<void> {
    const { client, signal, background } = this.#options;
    return new Promise((begun) => {
      const role = asLabelValue(job);
      this.jobs.set(job, false);
      const lead = async (term: Term): Promise<void> => {
        this.jobs.set(job, true);
        try {
          await work(term, begun);
        } catch (error) {
          if (!term.signal.aborted) throw error;
        } finally {
          this.jobs.set(job, false);
        }
      };
      if (signal.aborted) return begun();
      onAbort(signal, begun);
      background(
        runElection(client, {
          ...this.#options,
          ...leaseOfJob(job),
          labels: { ...managedByFarlet, [roleLabel]: role },
          lead,
          onStandby: begun,
          patienceMs,
        }),
      );
    });
  }

  #optionsFor(entry: string): ReplicaOptions & { group: string } {
    return { ...this.#options, log: this.#options.log.child({ provider: entry }), group: asLabelValue(entry) };
  }
}
