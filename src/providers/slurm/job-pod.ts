import { dirname } from "node:path";
import { readTail } from "../../exports/host.ts";
import { deadlineExceeded } from "../../exports/kube.ts";
import {
  backingOff,
  containerFacts,
  RemoteSupervisor,
  type RuntimePlanner,
  type SupervisorSpec,
  type SupervisorStatus,
} from "../../exports/pods.ts";
import {
  backoffMs,
  type Cause,
  Changes,
  errorCode,
  inSeconds,
  longestTimerMs,
  messageOf,
  type PodFacts,
  type ProviderContext,
  type StopOptions,
  WaitingError,
  type Workload,
} from "../../exports/sdk.ts";
import type { Controller } from "./controller.ts";
import { hasEnded, isFailing, judgeJob, type JobInputs } from "./job-facts.ts";
import { hostKey, jobIdKey } from "./keys.ts";
import type { SlurmOptions } from "./options.ts";
import { jobName, type Job } from "./queue.ts";
import { Submission } from "./submission.ts";
import { exceeds, longestUsefulLimit } from "./time-limit.ts";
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

const relaunchBackoff = { initialMs: 10_000, maxMs: 300_000 };
/** For a pod that runs to completion, whose host may never have the work folder. */
const mostRelaunches = 5;
const outputBytes = 4096;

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
  #restartsAlways = false;
  #toldOfDisruption = false;
  #usefulMinutes = Infinity;
  /** The job and the limit that Slurm was last asked to give it. */
  #lowered = "";
  #relaunch: { cause: Cause; failures: number; dueAt: number } | undefined;
  #deadline: { at: number; timer: NodeJS.Timeout | undefined } = { at: Infinity, timer: undefined };

  constructor(node: string, uid: string, services: JobServices) {
    const { context, controller, work } = services;
    const { networkInterface, scratchDir } = context.options;
    const folder = work.podFolder(node, uid);
    this.node = node;
    this.#services = services;
    this.submission = new Submission(folder);
    this.supervisor = new RemoteSupervisor({
      folder,
      announcement: work.announcementOf(uid),
      site: work.site,
      networkInterface,
      scratchDir,
      binDir: dirname(controller.commands.paths.squeue),
      signal: context.signal,
      changed: (before) => this.#supervisorChanged(before),
      event: (event) => context.event(uid, event),
    });
    // A folder whose spec is missing or damaged gets a name that no pod has, so that it is cleared away.
    this.workload = this.supervisor.client.spec?.workload ?? { uid, namespace: "default", name: uid };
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
    if (this.wasTried && !this.over) this.look();
    this.#judge();
  }

  /** Takes what bears on a pod that has no supervisor yet. */
  follow(spec: SupervisorSpec): void {
    const { restartPolicy, startedAt = Infinity, activeDeadlineSeconds = Infinity } = spec;
    const { resync } = this.#services.context;
    this.#restartsAlways = restartPolicy === "Always";
    this.#usefulMinutes = longestUsefulLimit(spec);
    clearTimeout(this.#deadline.timer);
    const at = startedAt + activeDeadlineSeconds * 1000;
    const leftMs = Math.min(at - Date.now() + 1, longestTimerMs);
    const timer = at < Infinity && leftMs > 0 ? setTimeout(() => resync(this.workload.uid), leftMs).unref() : undefined;
    this.#deadline = { at, timer };
    if (this.hasExpired) this.#report({ containers: {}, failure: deadlineExceeded });
  }

  /** Its deadline came before its job. The core then stops it. */
  get hasExpired(): boolean {
    return Date.now() >= this.#deadline.at && !this.supervisor.announcement;
  }

  /** Throws while a job that could not launch is not to be tried again. */
  awaitRelaunch(): void {
    const { cause, dueAt = 0 } = this.#relaunch ?? {};
    if (cause && performance.now() < dueAt) throw new WaitingError(cause.message, cause.reason);
  }

  /** Files that are gone or damaged leave the verdict to Slurm. Those that may yet be read are waited for. */
  look(): void {
    try {
      this.supervisor.look();
    } catch (error) {
      const { context, work } = this.#services;
      context.event(this.workload.uid, { type: "Warning", reason: "FailedToReadJob", message: messageOf(error) });
      if ((errorCode(error) ?? "ENOENT") !== "ENOENT" || !work.isPresent()) this.#endedAt = Infinity;
    }
  }

  async submit(options: readonly string[]): Promise<void> {
    const { context, controller, work } = this.#services;
    const own = work.sbatchArguments(jobName(work.owner.mark, this.workload), this.supervisor.client.folder);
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
      const waits = !hadStarted && live[0]?.state === "PENDING";
      if (!waits && (!this.supervisor.client.isWatching || live.length === 0)) this.look();
      if (!this.id && !this.#findJob(live[0] ?? jobs[0])) return [];
      this.#hadStarted = hadStarted;
      const job = jobs.find(({ id }) => id === this.id);
      this.#job = job ?? "purged";
      if (job && !hasEnded(job)) this.#boundTime(job);
      if (hasEnded(this.#job)) this.#endedAt = Math.min(this.#endedAt, performance.now());
      this.#judge();
      // One that runs may be claiming the pod at this moment, and otherwise ends by itself.
      return live.filter(({ id, state }) => id !== this.id && state === "PENDING");
    };
  }

  async stop({ gracePeriodSeconds, signal }: StopOptions, slurmAnswers: boolean): Promise<void> {
    const { supervisor } = this;
    this.#attended = true;
    clearTimeout(this.#deadline.timer);
    if (this.wasTried && !this.over) this.look();
    this.#judge();
    this.#stopping = true;
    if (!this.wasTried || this.over) return;
    const isRequested = await supervisor.client.requestStop(gracePeriodSeconds);
    this.look();
    if (!supervisor.announcement) {
      // A job that starts all the same finds the request and runs nothing, and the poll cancels one that still waits.
      if (!isRequested) await this.#cancel();
      else if (slurmAnswers) await this.#cancel().catch(() => {});
      this.look();
      if (!supervisor.announcement) return this.#end();
    }
    this.#judge();
    const cancelAt = inSeconds(gracePeriodSeconds + patienceSeconds);
    const isOver = (): unknown => this.over;
    await this.#changes.until(isOver, () => cancelAt, signal);
    if (!this.over && !signal.aborted) await this.#cancel();
    await this.#changes.until(isOver, undefined, signal);
    signal.throwIfAborted();
  }

  /** A supervisor that has finished stays for the last output of its streams. */
  #lingers(id: string): boolean {
    return id === this.id && this.supervisor.status?.finished === true;
  }

  /** An id from before a restart is trusted only once Slurm shows it under our name: a controller can start anew. */
  async #cancel(): Promise<void> {
    const isOurs = this.#job === undefined ? this.submittedAt > -Infinity : !hasEnded(this.#job);
    if (this.id && isOurs) await this.#services.controller.cancel(this.id);
  }

  /** For a limit that the site gave, and a deadline that was brought forward. The deadline holds without this too. */
  #boundTime({ id, timeLimit }: Job): void {
    const { context, controller } = this.#services;
    const minutes = this.#usefulMinutes;
    if (!exceeds(timeLimit, minutes) || this.#lowered === `${id} ${minutes}`) return;
    this.#lowered = `${id} ${minutes}`;
    controller.lowerTimeLimit(id, minutes, context.signal).catch((error: unknown) => {
      context.log.info({ job: id, error: messageOf(error) }, "cannot lower the time limit of a job");
    });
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
    if (status && !status.signalled && !isFailing(status)) this.#undisturbed = containerFacts(status);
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
    if (!id || this.over || !this.#attended || (this.hasExpired && !this.#stopping)) return;
    const { announcement, status } = supervisor;
    const { over, ...facts } = judgeJob({
      id,
      job: this.#job,
      hadStarted: this.#hadStarted,
      status,
      undisturbed: this.#undisturbed,
      isRegular: (name) => supervisor.client.spec?.containers.find((one) => one.name === name)?.kind === "regular",
      output: () => readTail(supervisor.client.folder.errors, outputBytes),
      settled: performance.now() - this.#endedAt >= context.options.fileDelay,
      stopping: this.#stopping,
    });
    const neverLaunched = !announcement && facts.failure?.reason === "SlurmJobFailed";
    if (facts.failure && neverLaunched && (this.#restartsAlways || this.#foundNoFolder()))
      return this.#launchAgain(facts.failure);
    if (over && this.#ensured) for (const event of status?.untoldEvents ?? []) context.event(workload.uid, event);
    // The supervisor tells of an eviction itself.
    if (facts.disruption?.reason.startsWith("Slurm") && this.#ensured && !this.#toldOfDisruption) {
      this.#toldOfDisruption = true;
      context.event(workload.uid, { type: "Warning", ...facts.disruption });
    }
    this.#report(facts);
    this.#failed = facts.failure !== undefined;
    if (over) this.#end();
  }

  /** The work folder was away or full. A job that fails for any other cause leaves its words there. */
  #foundNoFolder(): boolean {
    if ((this.#relaunch?.failures ?? 0) >= mostRelaunches) return false;
    const output = readTail(this.supervisor.client.folder.errors, outputBytes);
    return this.#services.work.lastAbsentAt > this.submittedAt || /^$|no space left|quota exceeded/i.test(output);
  }

  /** A controller would replace a failed pod at once and without end, so one that never ran waits and tries again. */
  #launchAgain(cause: Cause): void {
    const failures = (this.#relaunch?.failures ?? 0) + 1;
    this.#relaunch = { cause, failures, dueAt: performance.now() + backoffMs(relaunchBackoff, failures, 0) };
    this.submission.withdraw();
    this.#job = undefined;
    this.#endedAt = Infinity;
    this.#services.context.resync(this.workload.uid);
  }

  #report(facts: PodFacts): void {
    const {
      id,
      supervisor: { announcement },
    } = this;
    const host = announcement?.host ?? (typeof this.#job === "object" && this.#job.hosts);
    this.#services.context.report(this.workload.uid, {
      ...facts,
      podIPs: announcement && [announcement.address],
      annotations: { ...(id && { [jobIdKey]: id }), ...(host && { [hostKey]: host }) },
    });
  }
}
