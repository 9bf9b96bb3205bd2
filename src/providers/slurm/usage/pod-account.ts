/** What one pod has cost: its entry in the ledger, and the annotations that say the same. */

import {
  firstSignOfLifeMs,
  type JobUsage,
  type RemoteSupervisor,
  type SignOfLife,
  signOfLifeIn,
  type Site,
  type SupervisorSpec,
  type SupervisorStatus,
} from "../../../exports/pods.ts";
import { parseJson, type PodFacts, type UsageTotal, type Workload } from "../../../exports/sdk.ts";
import { hasEnded, type JobInputs } from "../job-facts.ts";
import { usageKeys } from "../keys.ts";
import { dayOf, type PodEntry } from "./entries.ts";
import type { Ledger } from "./ledger.ts";

type Containers = readonly Pick<SupervisorSpec["containers"][number], "name" | "kind">[];

export interface Evidence {
  containers: Containers;
  status: SupervisorStatus & { usage: JobUsage };
  job: JobInputs["job"];
  lastSign: SignOfLife | undefined;
}

/** Such a pod gets its last phase before its supervisor has cleared up. A container that will run again is never `terminated`. */
function haveRunOut(
  containers: Containers,
  factsOf: (name: string) => PodFacts["containers"][string] | undefined,
): boolean {
  const states = containers.map(({ name, kind }) => ({ kind, ...factsOf(name)?.state }));
  if (states.length === 0 || states.some(({ kind, running }) => running && kind !== "ephemeral")) return false;
  return (
    states.every(({ kind, terminated }) => kind !== "regular" || terminated) ||
    states.some(({ kind, terminated }) => kind === "init" && terminated && terminated.exitCode !== 0)
  );
}

/** By the supervisor's record, or else by Slurm's, or else the last time at which the pod is known to have run. */
function endOf({ containers, status, job, lastSign }: Evidence): number {
  const { startedAt, finishedAt } = status.usage;
  const times = Object.values(status.containers).flatMap(({ facts: { state, lastState } }) =>
    [state.running?.startedAt, state.terminated?.finishedAt, lastState?.terminated?.finishedAt].flatMap(
      (time) => Date.parse(time ?? "") || [],
    ),
  );
  const lastRecorded = Math.max(startedAt, ...times);
  if (haveRunOut(containers, (name) => status.containers[name]?.facts)) return lastRecorded;
  const ofSlurm = typeof job === "object" && hasEnded(job) ? job.endTime : undefined;
  return Math.max(lastRecorded, finishedAt ?? Math.max(ofSlurm ?? 0, lastSign?.at ?? 0));
}

export function entryOf({ uid, namespace }: Workload, evidence: Evidence): PodEntry {
  const { status, lastSign } = evidence;
  const { startedAt, milliCpu, gpus, peakMemoryBytes = 0 } = status.usage;
  const endedAt = endOf(evidence);
  const [day, ranMs] = [dayOf(endedAt), endedAt - startedAt];
  return {
    uid,
    startedAt,
    namespace,
    firstDay: day,
    lastDay: day,
    pods: 1,
    waitMs: Math.max(0, startedAt - status.startedAt),
    cpuMs: Math.round((ranMs * milliCpu) / 1000),
    gpuMs: ranMs * gpus,
    peakMemoryBytes: Math.max(peakMemoryBytes, lastSign?.peakMemoryBytes ?? 0),
  };
}

function annotationsOf({ waitMs, cpuMs, gpuMs, peakMemoryBytes }: UsageTotal): Record<string, string> {
  const hours = (ms: number): string => `${Number((ms / 3_600_000).toFixed(6))}`;
  return {
    [usageKeys.wait]: `${waitMs / 1000}`,
    [usageKeys.cpu]: hours(cpuMs),
    [usageKeys.gpu]: hours(gpuMs),
    ...(peakMemoryBytes > 0 && { [usageKeys.memory]: `${Math.ceil(peakMemoryBytes / 2 ** 20)}Mi` }),
  };
}

export class PodAccount {
  /** Set once the pod has been counted. */
  annotations: Record<string, string> | undefined;
  readonly #supervisor: RemoteSupervisor;
  readonly #services: { site: Site; ledger: Ledger };
  #lastSign: SignOfLife | undefined;

  constructor(supervisor: RemoteSupervisor, services: { site: Site; ledger: Ledger }) {
    this.#supervisor = supervisor;
    this.#services = services;
  }

  /** Call it after the supervisor's files were read. Throws only if the site does not answer. */
  async readSignOfLife(): Promise<void> {
    const { status, client } = this.#supervisor;
    if (!status?.usage || status.finished || Date.now() - status.usage.startedAt < firstSignOfLifeMs) return;
    const sign = parseJson(await this.#services.site.readTail(signOfLifeIn(client.folder), 1024)) as SignOfLife | null;
    if (sign?.version === 1) this.#lastSign = sign;
  }

  /** Call it before these containers are reported, so that the pod's end and its annotations are one write. */
  settle(workload: Workload, reported: PodFacts["containers"], over: boolean, job: JobInputs["job"]): void {
    const { status, spec } = this.#supervisor;
    const containers = spec?.containers ?? [];
    if (this.annotations || !status?.usage || !(over || haveRunOut(containers, (name) => reported[name]))) return;
    const evidence = { containers, status: { ...status, usage: status.usage }, job, lastSign: this.#lastSign };
    this.annotations = annotationsOf(this.#services.ledger.add(entryOf(workload, evidence)));
  }
}
