import { randomBytes } from "node:crypto";
import { join } from "node:path";
import {
  type AgentNews,
  allocationFlags,
  allocationFolder,
  type AllocationFolder,
  type AllocationSpec,
  type Announcement,
  parseTicketName,
  RemoteAgent,
  type SharedRouter,
  type Ticket,
  ticketName,
} from "../../../exports/pods.ts";
import { allFinished, type Cause, childController, messageOf, obtain } from "../../../exports/sdk.ts";
import { Allocation, type BeforeQuery, jobSpecOf } from "../allocation.ts";
import { hasEnded } from "../job-facts.ts";
import type { JobServices, MemberPod, Shared } from "../member-pod.ts";
import { type Job, jobName } from "../queue.ts";
import { Submission } from "../submission.ts";

/** Where one member of a gang runs, and those that replace it. */
export interface GangPlace extends Pick<Ticket, "slot" | "size" | "gpus"> {
  /** Stands for all options of its component but the sizes. */
  kind: string;
}

/** `spec.json`, with what only farlet reads. */
export interface SharedRecord extends AllocationSpec {
  /** Allocations of one `kind` were asked for with the same options. */
  pool?: { kind: string; seconds: number };
  gang?: { id: string; places: GangPlace[] };
}

export interface SharedServices extends JobServices {
  /** Something has happened that may give a pod a place, or an allocation its end. */
  changed(this: void): void;
}

interface Seat {
  ticket: Ticket;
  /** By `performance.now`. */
  offeredAt: number;
  /** The last change of its file, which the next must not overtake. Never rejects. */
  written: Promise<unknown>;
}

/** An agent that leaves an offer lying for so long, or outstays its idle time by so much, is not working. */
const patienceMs = 60_000;
/** Without `EnforcePartLimits`, Slurm takes a job that is beyond its partition, and gives it one of these reasons. */
const neverStarts = /^(Partition(Config|TimeLimit|NodeLimit)|BadConstraints)$/;

/** The allocation of a pool or a gang. Its tickets are the only record of which pods it has. */
export class SharedAllocation extends Allocation<MemberPod> implements Shared {
  readonly record: SharedRecord;
  /** Of its script. */
  announcement: Announcement | undefined;
  /** By `performance.now`: when it last had a pod, or was wanted for one. */
  neededAt = performance.now();
  /** It has no job, and will have none. */
  isVoid = false;
  readonly #files: AllocationFolder;
  readonly #services: SharedServices;
  readonly #seats = new Map<MemberPod, Seat>();
  /** Those of the members that are not known to be over. */
  readonly #live = new Set<MemberPod>();
  /** By place, whether its last pod succeeded. That pod may be gone. */
  readonly #outcomes = new Map<Ticket["place"], boolean>();
  readonly #leaving = new Map<MemberPod, Promise<void>>();
  readonly #following: AbortController;
  #router: { value: SharedRouter; written: Promise<void> } | undefined;
  #agent: RemoteAgent | undefined;
  #isSubmitting = false;
  #isClosed = false;
  #wasTaken = false;
  /** By `performance.now`: when its script was first seen, or it was last seen not to run. */
  #runningAt = Infinity;

  private constructor(key: string, record: SharedRecord, submission: Submission, services: SharedServices) {
    const files = allocationFolder(join(services.work.allocations, key));
    super(key, files, submission, services);
    this.#files = files;
    this.record = record;
    this.#services = services;
    this.#following = childController(services.context.signal);
  }

  /** One that is yet to be submitted. It has no folder until then. */
  static plan(record: Omit<SharedRecord, "version" | "job">, services: SharedServices): SharedAllocation {
    const key = `${record.pool ? "pool" : "gang"}-${randomBytes(8).toString("hex")}`;
    const job = { ...jobSpecOf(key, services), key: randomBytes(32).toString("hex") };
    const submission = new Submission(services.site, join(services.work.allocations, key));
    const allocation = new SharedAllocation(key, { version: 1, job, ...record }, submission, services);
    allocation.#isSubmitting = true;
    return allocation;
  }

  /** Gives undefined for a folder that a crash has left before its job was asked for. */
  static async open(
    key: string,
    podOf: (uid: string) => MemberPod | undefined,
    services: SharedServices,
  ): Promise<SharedAllocation | undefined> {
    const { site, work } = services;
    const files = allocationFolder(join(work.allocations, key));
    const submission = await Submission.open(site, files.path);
    const record = submission.wasTried && ((await site.readRecord(files.spec, 1)) as SharedRecord | undefined);
    if (!record) return undefined;
    const allocation = new SharedAllocation(key, record, submission, services);
    const router = (await site.readRecord(files.router, 1)) as SharedRouter | undefined;
    allocation.#router = router && { value: router, written: Promise.resolve() };
    // In the order in which a ticket moves.
    for (const folder of [files.offers, files.taken]) {
      await allFinished(
        (await site.list(folder)).map(async ({ name }) => {
          const member = podOf(parseTicketName(name)?.uid ?? "");
          const ticket = member && ((await site.readRecord(join(folder, name), 1)) as Ticket | undefined);
          if (ticket) allocation.#seat(member, ticket);
          allocation.#wasTaken ||= folder === files.taken;
        }),
      );
    }
    return allocation;
  }

  protected override get claimedBy(): string | undefined {
    return this.announcement?.jobId;
  }

  protected override get usefulMinutes(): number {
    return Infinity;
  }

  override get over(): boolean {
    return hasEnded(this.job) && this.live().length === 0;
  }

  get isPool(): boolean {
    return this.record.pool !== undefined;
  }

  get isWatched(): boolean {
    return this.#agent?.isConnected === true;
  }

  get hasBegun(): boolean {
    if (this.isPool) return this.announcement !== undefined;
    return this.hasRunPods;
  }

  get hasRunPods(): boolean {
    return (this.#wasTaken ||= [...this.members].some(({ claimedBy }) => claimedBy));
  }

  get hasSucceeded(): boolean {
    return this.live().length === 0 && (this.record.gang?.places ?? []).every((_, place) => this.#outcomes.get(place));
  }

  /** Slurm has it, or may come to. */
  get isAlive(): boolean {
    return !this.isVoid && !hasEnded(this.job);
  }

  /** Slurm's reason, if it has taken the job and will not start it while its partition stays as it is. */
  get whyNeverStarts(): string | undefined {
    const { job } = this;
    return typeof job === "object" && job.state === "PENDING" && neverStarts.test(job.reason) ? job.reason : undefined;
  }

  get takesPods(): boolean {
    return this.isAlive && !this.#isClosed;
  }

  /** Nothing is left of it but its folder. */
  get isSpent(): boolean {
    return !this.isAlive && this.members.size === 0;
  }

  /** The pods that hold a part of it, with their tickets. */
  live(): { member: MemberPod; ticket: Ticket }[] {
    for (const member of this.#live) {
      if (!member.over) continue;
      this.#live.delete(member);
      this.#outcomes.set(this.#seats.get(member)?.ticket.place, member.hasSucceeded);
    }
    return Array.from(this.#live, (member) => ({ member, ticket: (this.#seats.get(member) as Seat).ticket }));
  }

  changed(): void {
    this.neededAt = performance.now();
    this.#services.changed();
  }

  /** Call it once the pod network has started. */
  adoptRoutes(): void {
    const { network } = this.#services;
    const router = this.#router?.value;
    if (!router) return;
    network.adoptRouter(this.key, router);
    for (const { workload } of this.members) network.putBehind(workload.uid, router);
  }

  /** A gang's first members have their tickets before it has a job, so that it starts whole also while farlet is down. */
  async start(name: string, components: string[][], first: [MemberPod, Ticket][] = []): Promise<void> {
    const { site, work, controller, context } = this.#services;
    const files = this.#files;
    for (const [member, ticket] of first) this.#seat(member, ticket);
    const request = {
      name: jobName(work.owner.mark, { name, uid: this.key }),
      components,
      scriptArguments: [allocationFlags.job],
    };
    const prepared = (async (): Promise<void> => {
      await work.check();
      for (const path of [files.offers, files.taken, files.busy]) await site.makeFolder(work.path, path, 0o700);
      await site.writeFileDurable(files.spec, JSON.stringify(this.record));
      await allFinished(first.map(([member, ticket]) => this.#write(member, ticket)));
    })();
    for (const seat of this.#seats.values()) seat.written = prepared.catch(() => {});
    try {
      await prepared;
      await controller.submit(JSON.stringify(components), context.signal, () => this.submit(request, context.signal));
    } finally {
      this.#isSubmitting = false;
      this.isVoid = !this.wasTried;
      this.#services.changed();
    }
  }

  /** The pod is this allocation's from now on. If the offer cannot be made, it is taken back. */
  offer(member: MemberPod, ticket: Ticket): void {
    const seat = this.#seat(member, ticket);
    this.neededAt = performance.now();
    seat.written = this.#route(member)
      .then(() => this.#write(member, ticket))
      .then(
        () => this.#agent?.prompt(),
        (error: unknown) => {
          const cause = { reason: "SlurmPending", message: `The pod cannot be given its place: ${messageOf(error)}` };
          this.takeBack(member, cause).catch(() => {});
        },
      );
    this.#services.changed();
    if (!this.#agent) member.judge();
  }

  takeBack(member: MemberPod, cause?: Cause): Promise<void> {
    return obtain(this.#leaving, member, () =>
      this.#takeBack(member, cause).finally(() => this.#leaving.delete(member)),
    );
  }

  async forget(member: MemberPod): Promise<void> {
    await allFinished(this.#pathsOf(member).map((path) => this.#services.site.removeFile(path)));
    this.#unseat(member);
  }

  /** It gets no further pod, and ends with its last. */
  release(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.neededAt = performance.now() - this.record.idleSeconds * 1000;
    // If this fails it ends when it is idle, or a poll cancels it.
    if (this.announcement ?? this.hasBegun)
      this.#services.site.writeFileDurable(this.#files.release, "").then(
        () => this.#agent?.prompt(),
        () => {},
      );
    else this.cancel().catch(() => {});
  }

  async remove(): Promise<void> {
    const { site, work } = this.#services;
    this.#ended();
    // Without this, the next farlet takes the rest for a crash's leavings.
    await site.removeFile(this.#files.spec);
    await site.removeTree(this.#files.path);
    await site.removeFile(this.record.job.announcement);
    await work.check();
  }

  async readAnnouncement(): Promise<void> {
    const { site } = this.#services;
    const { announcement: path, key } = this.record.job;
    const announcement = this.announcement ? undefined : ((await site.readRecord(path, 1)) as Announcement | undefined);
    if (!announcement || this.announcement) return;
    this.announcement = announcement;
    this.#runningAt = performance.now();
    const heard = ({ announced, closing }: AgentNews): void => {
      const member = [...this.#live].find(({ workload }) => workload.uid === announced);
      member?.readFiles().catch(() => {});
      this.#isClosed ||= closing === true;
      if (closing) this.#services.changed();
    };
    if (this.isPool) this.#agent = new RemoteAgent({ site, announcement, key, heard, signal: this.#following.signal });
    this.changed();
  }

  override async readFiles(before: BeforeQuery, jobs: Job[]): Promise<void> {
    if (!this.over && jobs[0]?.state !== "PENDING") await this.readAnnouncement();
    await super.readFiles(before, jobs);
  }

  override takeAnswer(before: BeforeQuery, jobs: Job[], answeredAt: number): Job[] {
    const unwanted = super.takeAnswer(before, jobs, answeredAt);
    this.isVoid ||= !this.#isSubmitting && !this.wasTried;
    if (!this.isAlive) this.#ended();
    if (this.announcement && jobs[0]?.state !== "RUNNING") this.#runningAt = performance.now();
    const live = this.live();
    if (live.length > 0) this.neededAt = performance.now();
    const offered = live.flatMap(({ member }) => (member.claimedBy ? [] : member));
    const isStuck = offered.some((member) => this.#isIgnored(member));
    if (isStuck) this.release();
    for (const member of offered) this.#reviewOffer(member);
    this.#services.changed();
    const idleMs = performance.now() - this.neededAt - this.record.idleSeconds * 1000;
    const isIdle = live.length === 0 && (this.announcement ? idleMs > patienceMs : this.#isClosed || !this.isPool);
    // The other members of a gang must not run on without the one that is stuck.
    return isIdle || (isStuck && !this.isPool) ? jobs.filter((job) => !hasEnded(job)) : unwanted;
  }

  #isIgnored(member: MemberPod): boolean {
    const { job } = this;
    const { context, work } = this.#services;
    const since = Math.max(this.#seats.get(member)?.offeredAt ?? 0, this.#runningAt, work.lastAbsentAt);
    const isRunning = typeof job === "object" && job.state === "RUNNING";
    return isRunning && performance.now() - since > patienceMs + context.options.fileDelay;
  }

  /** The members of a gang that never began share the verdict on its job. */
  #reviewOffer(member: MemberPod): void {
    if (!this.isVoid && !(this.hasBegun && !this.takesPods)) return;
    const message = `Slurm job ${this.id} ended before it took the pod. ${this.output.trim().slice(-500)}`;
    const cause = this.record.gang && hasEnded(this.job) ? { reason: "SlurmJobFailed", message } : undefined;
    // The next poll tries again.
    this.takeBack(member, cause).catch(() => {});
  }

  async #takeBack(member: MemberPod, cause: Cause | undefined): Promise<void> {
    const { site, work, network } = this.#services;
    await this.#seats.get(member)?.written;
    if (!this.#seats.has(member)) return;
    const [offer, taken] = this.#pathsOf(member);
    const isFree = this.isVoid || (await site.removeUnclaimed(offer, taken));
    // Under an absent mount every ticket would seem to be gone.
    await work.check();
    this.#wasTaken ||= !isFree;
    if (!isFree && (member.claimedBy || !member.isSettled)) return;
    if (!isFree || this.isVoid) await this.forget(member);
    else this.#unseat(member);
    if (this.#router) network.putBehind(member.workload.uid, undefined);
    member.dismissed(cause);
  }

  /** A pool's pods share a router. The hub must know of the pod before anything of it starts. */
  async #route({ workload, supervisor: { spec } }: MemberPod): Promise<void> {
    const { site, network, context } = this.#services;
    if (!this.isPool || !spec?.network) return;
    const value = this.#router?.value ?? network.openRouter(this.key, spec.network.range);
    const write = (): Promise<void> => site.writeFileDurable(this.#files.router, JSON.stringify(value));
    this.#router = { value, written: this.#router?.written.catch(write) ?? write() };
    await allFinished([this.#router.written, network.putBehind(workload.uid, value)(context.signal)]);
  }

  #pathsOf(member: MemberPod): [offer: string, taken: string] {
    const name = ticketName(this.#seats.get(member)?.ticket.slot ?? 0, member.workload.uid);
    return [join(this.#files.offers, name), join(this.#files.taken, name)];
  }

  #write(member: MemberPod, ticket: Ticket): Promise<void> {
    return this.#services.site.writeFileDurable(this.#pathsOf(member)[0], JSON.stringify(ticket));
  }

  #seat(member: MemberPod, ticket: Ticket): Seat {
    const seat = { ticket, offeredAt: performance.now(), written: Promise.resolve() };
    this.#seats.set(member, seat);
    this.members.add(member);
    this.#live.add(member);
    member.shared = this;
    return seat;
  }

  #unseat(member: MemberPod): void {
    this.live();
    for (const all of [this.#seats, this.members, this.#live]) all.delete(member);
    this.#services.changed();
  }

  #ended(): void {
    if (this.#following.signal.aborted) return;
    this.#following.abort();
    this.#services.network.release(this.key);
  }
}
