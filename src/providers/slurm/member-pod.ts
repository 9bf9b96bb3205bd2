import { deadlineExceeded, timestamp } from "../../exports/kube.ts";
import {
  backingOff,
  containerFacts,
  jobExitCode,
  jobWords,
  type PodFolder,
  type PodNetwork,
  RemoteSupervisor,
  type RuntimePlanner,
  SiteError,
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
  type StopOptions,
  WaitingError,
  type Workload,
} from "../../exports/sdk.ts";
import { type Allocation, type AllocationServices, jobSpecOf, type Member } from "./allocation.ts";
import { failedByItself, hasEnded, isFailing, judgeJob } from "./job-facts.ts";
import { jobKeys } from "./keys.ts";
import { jobName } from "./queue.ts";
import { longestUsefulLimit } from "./time-limit.ts";
import type { Ledger } from "./usage/ledger.ts";
import { PodAccount } from "./usage/pod-account.ts";

export interface JobServices extends AllocationServices {
  runtime: RuntimePlanner;
  network: PodNetwork;
  ledger: Ledger;
}

/** What a pod knows of an allocation that it shares with others. */
export interface Shared extends Allocation<MemberPod> {
  readonly isPool: boolean;
  /** Its agents have been at work. */
  readonly hasBegun: boolean;
  /** Its agent tells of each pod that it begins. */
  readonly isWatched: boolean;
  /** Lets a pod go, unless an agent has it or may have had it. With a cause, the pod waits before it is placed again. */
  takeBack(member: MemberPod, cause?: Cause): Promise<void>;
  /** The pod's folder has gone. */
  forget(member: MemberPod): Promise<void>;
  /** A pod of it has ended. */
  changed(): void;
}

export interface StoredPod {
  node: string;
  uid: string;
  folder: PodFolder;
  /** Undefined if it is missing or damaged. */
  spec: SupervisorSpec | undefined;
}

/** How long after the grace period a job that has not ended is cancelled. */
const patienceSeconds = 10;

const relaunchBackoff = { initialMs: 10_000, maxMs: 300_000 };
/** The next job avoids that host, and the pod's peers may be waiting for it. */
const lostPortBackoff = { initialMs: 500, maxMs: 60_000 };
/** For a pod that runs to completion, whose host may never have the work folder. */
const mostRelaunches = 5;

/** A pod in an allocation: its supervisor, its facts and its stop. */
export class MemberPod implements Member {
  readonly node: string;
  /** Set while it is offered to, or runs in, an allocation that is not its own. */
  shared: Shared | undefined;
  readonly supervisor: RemoteSupervisor;
  workload: Workload;
  over = false;
  isStopping = false;
  usefulMinutes = Infinity;
  /** Why its job may not have some hosts, for as long as it is queued. */
  exclusionNote: string | undefined;
  readonly #own: Allocation;
  readonly #services: JobServices;
  readonly #account: PodAccount;
  readonly #changes = new Changes();
  #undisturbed: PodFacts["containers"] = {};
  /** By `performance.now`: when the last reading of its files began, and when they were last out of reach. */
  #readAt = -Infinity;
  #unreadableAt = -Infinity;
  /** The core has asked for the pod, so what we know of it is worth a report. */
  #attended = false;
  /** Only a pod that is ensured is new to its events: one that is stopped may have had them before a restart. */
  #ensured = false;
  #failed = false;
  #restartsAlways = false;
  #toldOfDisruption = false;
  #relaunch: { cause: Cause; failures: number; dueAt: number } | undefined;
  #deadline: { at: number; timer: NodeJS.Timeout | undefined } = { at: Infinity, timer: undefined };

  constructor({ node, uid, folder, spec }: StoredPod, allocation: Allocation, services: JobServices) {
    const { context, site } = services;
    this.node = node;
    this.#own = allocation;
    this.#services = services;
    this.supervisor = new RemoteSupervisor({
      site,
      folder,
      spec,
      job: jobSpecOf(uid, services),
      apiServer: services.runtime.apiServer,
      signal: context.signal,
      changed: (before) => this.#supervisorChanged(before),
      event: (event) => context.event(uid, event),
    });
    this.#account = new PodAccount(this.supervisor, services);
    // A folder without a spec gets a name that no pod has, so that it is cleared away.
    this.workload = spec?.workload ?? { uid, namespace: "default", name: uid };
    allocation.members.add(this);
  }

  get allocation(): Allocation {
    return this.shared ?? this.#own;
  }

  /** Slurm has said that its job is over, and its files were read so long after that all must show. */
  get isSettled(): boolean {
    // Time that passes in a hang shows no file, so only a reading counts.
    const since = Math.max(this.allocation.endedAt, this.#unreadableAt);
    return this.#readAt - since >= this.#services.context.options.fileDelay;
  }

  get hasSucceeded(): boolean {
    const { spec, status } = this.supervisor;
    return this.over && !this.#failed && spec !== undefined && status !== undefined && jobExitCode(spec, status) === 0;
  }

  /** The core has asked for it to run since farlet started. */
  get isEnsured(): boolean {
    return this.#ensured;
  }

  get claimedBy(): string | undefined {
    return this.supervisor.announcement?.jobId;
  }

  get isWatched(): boolean {
    return this.supervisor.client.isWatching;
  }

  /** Reports the pod from now on. `recorded` is what the API has, which stands until the job's own record is read. */
  async attend(recorded: PodFacts["containers"]): Promise<void> {
    if (!this.#attended && !this.supervisor.status) this.#undisturbed = recorded;
    await this.#catchUp();
    this.#attended = this.#ensured = true;
    this.judge();
  }

  /** Takes what bears on a pod that has no supervisor yet. */
  follow(spec: SupervisorSpec): void {
    const { restartPolicy, startedAt = Infinity, activeDeadlineSeconds = Infinity } = spec;
    this.#restartsAlways = restartPolicy === "Always";
    this.usefulMinutes = longestUsefulLimit(spec);
    clearTimeout(this.#deadline.timer);
    const at = startedAt + activeDeadlineSeconds * 1000;
    const leftMs = Math.min(at - Date.now() + 1, longestTimerMs);
    const timer = at < Infinity && leftMs > 0 ? setTimeout(() => this.resync(), leftMs).unref() : undefined;
    this.#deadline = { at, timer };
    if (this.hasExpired) this.#report({ containers: {}, failure: deadlineExceeded });
  }

  /** Its deadline came before its job. The core then stops it. */
  get hasExpired(): boolean {
    return Date.now() >= this.#deadline.at && !this.supervisor.announcement;
  }

  /** Tells why it has no allocation yet. */
  showWaiting(waiting: Cause): void {
    if (!this.shared && !this.hasExpired) this.#report({ containers: {}, waiting });
  }

  /** Its shared allocation has let it go before anything of it ran. With a cause, it waits before it is placed again. */
  dismissed(cause?: Cause): void {
    this.shared = undefined;
    if (this.isStopping) return this.#end();
    if (cause) this.#delayRelaunch(cause);
    this.resync();
  }

  /** Throws while a job that could not launch is not to be tried again. */
  requireRelaunchDue(): void {
    const { cause, dueAt = 0 } = this.#relaunch ?? {};
    if (cause && performance.now() < dueAt) throw new WaitingError(cause.message, cause.reason);
  }

  /** Files that are gone or damaged leave the verdict to Slurm. Those that may yet be read are waited for. */
  async readFiles(): Promise<void> {
    const { context, work } = this.#services;
    const began = performance.now();
    try {
      await this.supervisor.readFiles();
      await this.#account.readSignOfLife();
    } catch (error) {
      if (error instanceof SiteError) throw error;
      context.event(this.workload.uid, { type: "Warning", reason: "FailedToReadJob", message: messageOf(error) });
      const isFinal = (errorCode(error) ?? "ENOENT") === "ENOENT" && (await work.isPresent());
      if (!isFinal) this.#unreadableAt = performance.now();
    }
    this.#readAt = Math.max(this.#readAt, began);
  }

  async submit(options: readonly string[], signal: AbortSignal): Promise<void> {
    const { work } = this.#services;
    await this.#own.submit({ name: jobName(work.owner.mark, this.workload), components: [options] }, signal);
    this.submitted();
  }

  submitted(): void {
    const message = `Submitted Slurm job ${this.allocation.id}`;
    this.#services.context.event(this.workload.uid, { type: "Normal", reason: "Submitted", message });
    this.judge();
  }

  async stop({ gracePeriodSeconds, signal }: StopOptions, slurmAnswers: boolean): Promise<void> {
    const { supervisor } = this;
    clearTimeout(this.#deadline.timer);
    // An end that came before the stop keeps its own cause.
    await this.#catchUp();
    this.#attended = true;
    this.judge();
    this.isStopping = true;
    if (!supervisor.announcement) await this.shared?.takeBack(this);
    const { allocation } = this;
    if (!allocation.wasTried || this.over) return;
    const isRequested = await supervisor.client.requestStop(gracePeriodSeconds);
    await this.#catchUp();
    if (!supervisor.announcement && allocation === this.#own) {
      // A job that starts all the same finds the request and runs nothing, and the poll cancels one that still waits.
      if (!isRequested) await allocation.cancel();
      else if (slurmAnswers) await allocation.cancel().catch(() => {});
      // This throws while the site hangs, so no job counts as unstarted for that.
      await this.readFiles();
      if (!supervisor.announcement) return this.#end();
    }
    this.judge();
    const cancelAt = inSeconds(gracePeriodSeconds + patienceSeconds);
    const isOver = (): unknown => this.over;
    await this.#changes.until(isOver, () => cancelAt, signal);
    if (!this.over && !signal.aborted) await allocation.cancel();
    await this.#changes.until(isOver, undefined, signal);
    signal.throwIfAborted();
  }

  /** Call it before its folder is removed. It may have been stopped by an earlier farlet, which was killed too soon. */
  async recordCost(): Promise<void> {
    await this.#catchUp();
    this.#account.settle(this.workload, {}, true, this.allocation.job);
    await this.#services.ledger.secure(this.workload.uid);
  }

  /** A supervisor that has finished stays for the last output of its streams. */
  wantsCancelled(id: string): boolean {
    const lingers = id === this.allocation.id && this.supervisor.status?.finished === true;
    return (this.#failed || this.isStopping) && !lingers;
  }

  resync(): void {
    this.#services.context.resync(this.workload.uid);
  }

  async #catchUp(): Promise<void> {
    if (this.allocation.wasTried && !this.over && !this.isWatched) await this.readFiles();
  }

  #supervisorChanged(before: SupervisorStatus | undefined): void {
    const { status } = this.supervisor;
    const { uid } = this.workload;
    if (status) for (const name of backingOff(before, status)) this.#services.runtime.backsOff?.(uid, name);
    if (status && !status.signalled && !isFailing(status)) this.#undisturbed = containerFacts(status);
    this.judge();
  }

  #end(): void {
    this.over = true;
    this.supervisor.leave();
    this.#changes.notify();
    this.shared?.changed();
  }

  judge(): void {
    const { allocation, supervisor, workload } = this;
    const { id, output } = allocation;
    const { context } = this.#services;
    if (!id || this.over || !this.#attended || (this.hasExpired && !this.isStopping)) return;
    const { announcement, status } = supervisor;
    // It will be taken back, and placed anew.
    if (!announcement && this.shared?.hasBegun && hasEnded(allocation.job)) return;
    // An allocation that it was taken back from, after that had ended, had begun it after all.
    const job = announcement && announcement.jobId !== id ? "purged" : allocation.job;
    const { over, ...facts } = judgeJob({
      id,
      job,
      hadStarted: allocation.hadStarted(this),
      status,
      undisturbed: this.#undisturbed,
      isRegular: (name) => supervisor.spec?.containers.find((one) => one.name === name)?.kind === "regular",
      output,
      settled: this.isSettled || job !== allocation.job,
      stopping: this.isStopping,
      isPooled: this.shared?.isPool,
    });
    const neverLaunched = !announcement && facts.failure && failedByItself(job, facts.failure);
    const lostPort = neverLaunched && new RegExp(`${jobWords.portClaimed} .*`).exec(output)?.[0];
    if (lostPort) {
      const message = `The job will be submitted again: ${lostPort}.`;
      return this.#launchAgain({ reason: "WaitingForPort", message }, lostPortBackoff);
    }
    if (facts.waiting && !over && this.exclusionNote) facts.waiting.message += ` ${this.exclusionNote}`;
    if (facts.failure && neverLaunched && (this.#restartsAlways || this.#foundNoFolder()))
      return this.#launchAgain(facts.failure);
    if (over && this.#ensured) for (const event of status?.untoldEvents ?? []) context.event(workload.uid, event);
    // The supervisor tells of an eviction itself.
    if (facts.disruption?.reason.startsWith("Slurm") && this.#ensured && !this.#toldOfDisruption) {
      this.#toldOfDisruption = true;
      context.event(workload.uid, { type: "Warning", ...facts.disruption });
    }
    this.#account.settle(workload, facts.containers, over, job);
    this.#report(facts);
    this.#failed = facts.failure !== undefined;
    if (over) this.#end();
  }

  /** The work folder was away or full. A job that fails for any other cause leaves its words there. */
  #foundNoFolder(): boolean {
    if ((this.#relaunch?.failures ?? 0) >= mostRelaunches) return false;
    const { output, submittedAt } = this.allocation;
    return this.#services.work.lastAbsentAt > submittedAt || /^$|no space left|quota exceeded/i.test(output);
  }

  /** A controller would replace a failed pod at once and without end, so one that never ran waits and tries again. */
  #launchAgain(cause: Cause, backoff = relaunchBackoff): void {
    if (this.shared) return void this.shared.takeBack(this, cause).catch(() => {});
    this.#delayRelaunch(cause, backoff);
    this.#own.withdraw();
    this.resync();
  }

  #delayRelaunch(cause: Cause, backoff = relaunchBackoff): void {
    const failures = (this.#relaunch?.failures ?? 0) + 1;
    this.#relaunch = { cause, failures, dueAt: performance.now() + backoffMs(backoff, failures, 0) };
  }

  #report(facts: PodFacts): void {
    const { id, job } = this.allocation;
    const { announcement, spec } = this.supervisor;
    const { hosts, endTime, state } = typeof job === "object" ? job : {};
    const host = announcement?.host ?? (!this.shared && hosts);
    const end = state === "RUNNING" && endTime && timestamp(endTime);
    const known = { [jobKeys.id]: id, [jobKeys.host]: host, [jobKeys.hosts]: hosts, [jobKeys.endTime]: end };
    Object.assign(known, this.#account.annotations);
    this.#services.context.report(this.workload.uid, {
      ...facts,
      podIPs: announcement && [spec?.network?.address ?? announcement.address],
      annotations: Object.fromEntries(Object.entries(known).flatMap(([key, value]) => (value ? [[key, value]] : []))),
    });
  }
}
