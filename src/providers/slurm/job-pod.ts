import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { onAbort } from "../../kube/abort.ts";
import { Changes, inSeconds } from "../../kube/changes.ts";
import type { PodFacts, ProviderContext, StopOptions, Workload } from "../../provider.ts";
import { RemoteSupervisor, type SupervisorStatus } from "../../supervised/remote/remote-supervisor.ts";
import type { RuntimePlanner } from "../../supervised/runtimes/planner.ts";
import { backingOff, containerFacts } from "../../supervised/status-facts.ts";
import type { Controller } from "./controller.ts";
import { hasEnded, judgeJob, type JobInputs } from "./job-facts.ts";
import { hostKey, jobIdKey } from "./keys.ts";
import type { SlurmOptions } from "./options.ts";
import { jobName, type Job } from "./queue.ts";
import { Submission } from "./submission.ts";
import type { WorkFolder } from "./work-folder.ts";

export interface JobServices {
  context: ProviderContext<SlurmOptions>;
  controller: Controller;
  work: WorkFolder;
  runtime: RuntimePlanner;
}

/** How long after the grace period a job that has not ended is cancelled. */
const patienceSeconds = 10;
/** A request that sbatch gave up on may still wait in the controller, and be served after a query that came later. */
const absencesToBeSure = 2;

function tailOf(path: string): string {
  try {
    const fd = openSync(path, "r");
    try {
      const tail = Buffer.alloc(4096);
      return tail.toString(
        "utf8",
        0,
        readSync(fd, tail, 0, tail.length, Math.max(0, fstatSync(fd).size - tail.length)),
      );
    } finally {
      closeSync(fd);
    }
  } catch {
    return "";
  }
}

/** One pod and its one job. */
export class JobPod {
  readonly node: string;
  readonly supervisor: RemoteSupervisor;
  readonly submission: Submission;
  workload: Workload;
  /** Nothing of the pod runs or will run again. */
  over = false;
  /** By `performance.now`, if this farlet submitted it. */
  submittedAt = -Infinity;
  readonly #services: JobServices;
  readonly #changes = new Changes();
  #job: JobInputs["job"];
  #hadStarted = false;
  #undisturbed: PodFacts["containers"] = {};
  #endedAt = Infinity;
  #absences = 0;
  #stopping = false;
  /** The core has asked for the pod, so what we know of it is worth a report. */
  #attended = false;
  /** Only a pod that is ensured is new to its events: one that is stopped may have had them before a restart. */
  #ensured = false;
  #failed = false;

  constructor(node: string, uid: string, services: JobServices) {
    const { context, work } = services;
    const { networkInterface, scratchDir } = context.options;
    const folder = work.podFolder(node, uid);
    this.node = node;
    this.#services = services;
    this.submission = new Submission(folder);
    this.supervisor = new RemoteSupervisor({
      folder,
      announcement: work.announcementOf(uid),
      addresses: work.addresses,
      networkInterface,
      scratchDir,
      signal: context.signal,
      changed: (before) => this.#supervisorChanged(before),
      event: (event) => context.event(uid, event),
    });
    // A folder whose spec is missing or damaged gets a name that no pod has, so that it is cleared away.
    this.workload = this.supervisor.desk.spec?.workload ?? { uid, namespace: "default", name: uid };
  }

  /** Should two jobs have been made, the one that claimed the pod is its own. */
  get id(): string | undefined {
    return this.supervisor.announcement?.jobId ?? this.submission.id;
  }

  get wasTried(): boolean {
    return this.submission.wasTried || this.id !== undefined;
  }

  /** Reports the job from now on. `recorded` is what the API has, which stands until the job's own record is read. */
  attend(recorded: PodFacts["containers"]): void {
    if (!this.#attended && !this.supervisor.status) this.#undisturbed = recorded;
    this.#attended = this.#ensured = true;
    if (this.wasTried && !this.over) this.supervisor.look();
    this.#judge();
  }

  async submit(options: readonly string[]): Promise<void> {
    const { context, controller, work } = this.#services;
    const own = work.sbatchArguments(jobName(work.owner.mark, this.workload), this.supervisor.desk.folder);
    this.#absences = 0;
    await this.submission.submit(controller.commands, [...options, ...own]);
    this.submittedAt = performance.now();
    context.event(this.workload.uid, {
      type: "Normal",
      reason: "Submitted",
      message: `Submitted Slurm job ${this.id}`,
    });
    this.#judge();
  }

  /** Called before Slurm is asked. The answer is judged by what was known then, and gives the jobs that should not be. */
  expectAnswer(): (jobs: Job[]) => Job[] {
    const [hadStarted, mayStillAnswer] = [this.supervisor.announcement !== undefined, this.submission.look()];
    const wasTried = this.wasTried && !mayStillAnswer;
    return (jobs) => {
      const live = jobs.filter((job) => !hasEnded(job));
      if (this.over) return this.#failed || this.#stopping ? live.filter(({ id }) => !this.#lingers(id)) : [];
      if (!wasTried) return [];
      if (!this.supervisor.desk.isWatching || live.length === 0) this.supervisor.look();
      if (!this.id && !this.#findJob(live[0] ?? jobs[0])) return [];
      this.#hadStarted = hadStarted;
      this.#job = jobs.find(({ id }) => id === this.id) ?? "purged";
      if (hasEnded(this.#job)) this.#endedAt = Math.min(this.#endedAt, performance.now());
      this.#judge();
      // One that runs may be claiming the pod at this moment, and otherwise ends by itself.
      return live.filter(({ id, state }) => id !== this.id && state === "PENDING");
    };
  }

  async stop({ gracePeriodSeconds, signal }: StopOptions, slurmAnswers: boolean): Promise<void> {
    const { supervisor } = this;
    this.#attended = true;
    if (this.wasTried && !this.over) supervisor.look();
    this.#judge();
    this.#stopping = true;
    if (!this.wasTried || this.over) return;
    await supervisor.desk.requestStop(gracePeriodSeconds);
    supervisor.look();
    if (!supervisor.announcement) {
      // A job that starts all the same finds the request and runs nothing, and the poll cancels one that still waits.
      if (slurmAnswers) await this.#cancel().catch(() => {});
      supervisor.look();
      if (!supervisor.announcement) return this.#end();
    }
    this.#judge();
    const cancelAt = inSeconds(gracePeriodSeconds + patienceSeconds);
    const unfollow = onAbort(signal, () => this.#changes.notify());
    try {
      await this.#changes.until(
        () => this.over || signal.aborted,
        () => cancelAt,
      );
      if (!this.over && !signal.aborted) await this.#cancel();
      await this.#changes.until(() => this.over || signal.aborted);
    } finally {
      unfollow();
    }
    signal.throwIfAborted();
  }

  /** A supervisor that has finished stays for the last output of its streams. */
  #lingers(id: string): boolean {
    return id === this.id && this.supervisor.status?.finished === true;
  }

  /** An id from before a restart is trusted only once Slurm shows it under our name: a controller can start anew. */
  async #cancel(): Promise<void> {
    const isOurs = typeof this.#job === "object" || this.submittedAt > -Infinity;
    if (this.id && isOurs) await this.#services.controller.cancel(this.id);
  }

  #findJob(job: Job | undefined): boolean {
    if (job) this.submission.adopt(job.id).catch(() => {});
    else if (++this.#absences >= absencesToBeSure) this.submission.withdraw();
    else return false;
    this.#services.context.resync(this.workload.uid);
    return job !== undefined;
  }

  #supervisorChanged(before: SupervisorStatus | undefined): void {
    const { status } = this.supervisor;
    const { uid } = this.workload;
    if (status) for (const name of backingOff(before, status)) this.#services.runtime.backsOff?.(uid, name);
    if (status && !status.signalled) this.#undisturbed = containerFacts(status);
    this.#judge();
  }

  #end(): void {
    this.over = true;
    this.supervisor.leave();
    this.#changes.notify();
  }

  #judge(): void {
    const { id, supervisor, workload } = this;
    const { context } = this.#services;
    if (!id || this.over || !this.#attended) return;
    const { announcement, status } = supervisor;
    const { over, ...facts } = judgeJob({
      id,
      job: this.#job,
      hadStarted: this.#hadStarted,
      status,
      undisturbed: this.#undisturbed,
      output: () => tailOf(supervisor.desk.folder.errors),
      settled: performance.now() - this.#endedAt >= context.options.fileDelay,
      stopping: this.#stopping,
    });
    const host = announcement?.host ?? (typeof this.#job === "object" && this.#job.hosts);
    if (over && this.#ensured) for (const event of status?.untoldEvents ?? []) context.event(workload.uid, event);
    context.report(workload.uid, {
      ...facts,
      podIPs: announcement && [announcement.address],
      annotations: { [jobIdKey]: id, ...(host && { [hostKey]: host }) },
    });
    this.#failed = facts.failure !== undefined;
    if (over) this.#end();
  }
}
