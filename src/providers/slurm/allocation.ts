import { dirname } from "node:path";
import { resolvePath } from "../../exports/host.ts";
import type { JobSpec, PodFolder, Site } from "../../exports/pods.ts";
import { messageOf, type ProviderContext } from "../../exports/sdk.ts";
import type { Controller } from "./controller.ts";
import { hasEnded, type JobInputs } from "./job-facts.ts";
import type { SlurmOptions } from "./options.ts";
import type { Job } from "./queue.ts";
import type { Submission } from "./submission.ts";
import { exceeds } from "./time-limit.ts";
import type { JobRequest, WorkFolder } from "./work-folder.ts";

export interface AllocationServices {
  context: ProviderContext<SlurmOptions>;
  site: Site;
  controller: Controller;
  work: WorkFolder;
}

/** What the supervisor of a pod, or the agents of an allocation, must know of the site. */
export function jobSpecOf(key: string, services: AllocationServices): Omit<JobSpec, "key" | "podIPMark"> {
  const { context, controller, work } = services;
  const { networkInterface, scratchDir } = context.options;
  return {
    announcement: work.announcementOf(key),
    site: work.siteFacts,
    networkInterface,
    scratchDir: scratchDir && resolvePath(context.baseDir, scratchDir),
    binDir: dirname(controller.commands.paths.squeue),
  };
}

/** What an allocation knows of a pod in it. */
export interface Member {
  /** Nothing of it runs or will run again. */
  readonly over: boolean;
  readonly isStopping: boolean;
  /** The job whose supervisor has announced itself. */
  readonly claimedBy: string | undefined;
  /** Its supervisor tells of each change, so its files need not be read. */
  readonly isWatched: boolean;
  /** No longer time limit is of use to it. */
  readonly usefulMinutes: number;
  /** For one that is over: whether this job should be cancelled, and not left to end by itself. */
  wantsCancelled(id: string): boolean;
  /** Throws only if the site does not answer. */
  readFiles(): Promise<void>;
  /** Reports what its files and the allocation now say. */
  judge(): void;
  resync(): void;
}

/** What was known before Slurm was asked. Its answer says nothing of a submission or a start that came later. */
export interface BeforeQuery {
  at: number;
  attempt: number;
  /** sbatch had ended, so Slurm shows its job if there is one. */
  wasSubmitted: boolean;
  started: ReadonlySet<Member>;
}

/** A request that sbatch gave up on may still wait in the controller, and be served after a query that came later. */
const absencesToBeSure = 2;
const outputBytes = 4096;

/** A Slurm job, and the pods that run in it. As it is, it is the job of one pod. */
export class Allocation<M extends Member = Member> {
  /** Ends the job's name, by which it is found where its id was never learnt. */
  readonly key: string;
  /** Has its submission and its output. */
  readonly folder: Pick<PodFolder, "path" | "errors">;
  readonly members = new Set<M>();
  /** What Slurm last said. It is set only after the members' files were read, which are thus at least as new. */
  job: JobInputs["job"];
  /** The end of the job's own output, once the job has ended. */
  output = "";
  /** By `performance.now`: when this farlet submitted it, and when Slurm first said that it had ended. */
  submittedAt = -Infinity;
  endedAt = Infinity;
  /** What `job` says held at this time or later. */
  askedAt = -Infinity;
  readonly #services: AllocationServices;
  readonly #submission: Submission;
  #started: BeforeQuery["started"] = new Set();
  #absences = 0;
  /** The job and the limit that Slurm was last asked to give it. */
  #lowered = "";

  constructor(key: string, folder: Allocation["folder"], submission: Submission, services: AllocationServices) {
    this.key = key;
    this.folder = folder;
    this.#submission = submission;
    this.#services = services;
  }

  /** Should two jobs have been made, the one that claimed a member counts. */
  get id(): string | undefined {
    return this.claimedBy ?? this.#submission.id;
  }

  protected get claimedBy(): string | undefined {
    return [...this.members].find(({ claimedBy }) => claimedBy)?.claimedBy;
  }

  /** No longer time limit is of use. */
  protected get usefulMinutes(): number {
    return Math.max(...Array.from(this.members, ({ usefulMinutes }) => usefulMinutes));
  }

  /** There is a job, or there may be. */
  get wasTried(): boolean {
    return this.#submission.wasTried || this.id !== undefined;
  }

  get over(): boolean {
    return [...this.members].every(({ over }) => over);
  }

  /** Whether the member was known to have started before Slurm was last asked. */
  hadStarted(member: Member): boolean {
    return this.#started.has(member);
  }

  /** The signal counts until sbatch is called. From then on `wasTried` holds, so a stop cannot miss the job. */
  async submit(request: JobRequest, signal: AbortSignal): Promise<void> {
    const { controller, work } = this.#services;
    const args = await work.sbatchArguments(request, this.folder);
    this.#absences = 0;
    await this.#submission.submit(controller.commands.paths.sbatch, args, signal);
    this.submittedAt = performance.now();
  }

  /** Its job has ended and has run nothing, so another may be submitted. */
  withdraw(): void {
    this.#submission.withdraw();
    this.job = undefined;
    this.endedAt = Infinity;
  }

  /**
   * Cancels the job unless a member still needs it. An id from before a restart is trusted only once Slurm shows it
   * under our name: a controller can start anew.
   */
  async cancel(): Promise<void> {
    const isOurs = this.job === undefined ? this.submittedAt > -Infinity : !hasEnded(this.job);
    const isNeeded = [...this.members].some(({ over, isStopping }) => !over && !isStopping);
    if (this.id && isOurs && !isNeeded) await this.#services.controller.cancel(this.id);
  }

  /** The first step of a poll, before Slurm is asked. */
  async beforeQuery(): Promise<BeforeQuery> {
    const { attempt } = this.#submission;
    const isRunning = await this.#submission.isRunning();
    const started = new Set([...this.members].filter(({ claimedBy }) => claimedBy));
    return { at: performance.now(), attempt, wasSubmitted: this.wasTried && !isRunning, started };
  }

  /** The second step: reads the files without which Slurm's answer would be misjudged. */
  async readFiles({ wasSubmitted, started }: BeforeQuery, jobs: Job[]): Promise<void> {
    if (this.over || !wasSubmitted) return;
    const live = jobs.filter((job) => !hasEnded(job));
    if (started.size === 0 && live[0]?.state === "PENDING") return;
    const unknown = [...this.members].filter(({ over, isWatched }) => !over && (!isWatched || live.length === 0));
    await Promise.all(unknown.map((member) => member.readFiles()));
    if (live.some(({ id }) => id === this.id)) return;
    this.output = await this.#services.site.readTail(this.folder.errors, outputBytes);
  }

  /** The last step. Gives the jobs that should not be. */
  takeAnswer({ at, attempt, wasSubmitted, started }: BeforeQuery, jobs: Job[], answeredAt: number): Job[] {
    const members = [...this.members];
    const live = jobs.filter((job) => !hasEnded(job));
    if (this.over) return live.filter(({ id }) => members.every((member) => member.wantsCancelled(id)));
    if (!wasSubmitted || attempt !== this.#submission.attempt) return [];
    if (!this.id && !this.#findJob(live[0] ?? jobs[0])) return [];
    this.#started = started;
    const job = jobs.find(({ id }) => id === this.id);
    [this.job, this.askedAt] = [job ?? "purged", at];
    if (job && !hasEnded(job)) this.#lowerTimeLimit(job);
    else this.endedAt = Math.min(this.endedAt, answeredAt);
    for (const member of members) member.judge();
    // One that runs may be claiming a member at this moment, and otherwise ends by itself.
    return live.filter(({ id, state }) => id !== this.id && state === "PENDING");
  }

  /** For a limit that the site gave, and a deadline that was brought forward. The deadline holds without this too. */
  #lowerTimeLimit({ id, timeLimit }: Job): void {
    const { context, controller } = this.#services;
    const minutes = this.usefulMinutes;
    if (!exceeds(timeLimit, minutes) || this.#lowered === `${id} ${minutes}`) return;
    this.#lowered = `${id} ${minutes}`;
    controller.lowerTimeLimit(id, minutes, context.signal).catch((error: unknown) => {
      context.log.info({ job: id, error: messageOf(error) }, "cannot lower the time limit of a job");
    });
  }

  #findJob(job: Job | undefined): boolean {
    if (job) this.#submission.adopt(job.id);
    else if (++this.#absences >= absencesToBeSure) this.#submission.withdraw();
    else return false;
    for (const member of this.members) member.resync();
    return job !== undefined;
  }
}
