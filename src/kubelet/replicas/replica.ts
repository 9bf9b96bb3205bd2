import { onAbort } from "../../kube/abort.ts";
import type { KubeClient } from "../../kube/client.ts";
import { runElection, type Term } from "../../kube/leader.ts";
import { nodeLeaseNamespace } from "../../kube/lease.ts";
import type { Logger } from "../../kube/log.ts";
import { asLabelValue } from "../../kube/names.ts";
import { managedByFarlet } from "../../kube/owners.ts";
import { ReplicaGroup } from "./replica-group.ts";

/** On the Lease of a job that replicas take turns at, with the job's name. */
export const roleLabel = "farlet.io/role";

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

/** This process among others with the same configuration, and the two ways in which they divide a job. */
export class Replica {
  /** Those that it takes turns at, and whether it leads now. */
  readonly jobs = new Map<string, boolean>();
  readonly #options: ReplicaOptions;

  constructor(options: ReplicaOptions) {
    this.#options = options;
  }

  /** Each replica serves some of the entry's nodes. */
  share(entry: string, scope: string | undefined, onMessage: (node: string, message: string) => void): ReplicaGroup {
    const { log, background } = this.#options;
    const options = {
      ...this.#options,
      log: log.child({ provider: entry }),
      group: asLabelValue(entry),
      scope,
      onMessage,
    };
    const group = new ReplicaGroup(options);
    background(group.run());
    return group;
  }

  /** One replica at a time does the job. Resolves once it has called `begun`, another has the job, or farlet ends. */
  takeTurns(job: string, work: (term: Term, begun: () => void) => Promise<void>): Promise<void> {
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
          namespace: nodeLeaseNamespace,
          name: `farlet-${role}`,
          labels: { ...managedByFarlet, [roleLabel]: role },
          lead,
          onStandby: begun,
        }),
      );
    });
  }
}
