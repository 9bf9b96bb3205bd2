/** One run of an MPI pod's first container, which to the rest of the supervisor is one process. */

import { PassThrough } from "node:stream";
import { Changes, inSeconds } from "../../../async/changes.ts";
import { sleep } from "../../../async/time.ts";
import { ignoringErrors } from "../../../data/errors.ts";
import type { Usage } from "../../../sdk/provider.ts";
import type { Channel } from "../../protocol/channel.ts";
import type { ApiRouteSpec } from "../../protocol/host-network.ts";
import type { Launch } from "../../protocol/pod-folder.ts";
import type { Job } from "../job/job.ts";
import { failAsPreempted } from "../job/notices.ts";
import type { PodState } from "../pod-state.ts";
import {
  StartError,
  type Child,
  type Instance,
  type RunningContainer,
  type StreamOptions,
  type Termination,
} from "../runtime.ts";
import { carryApiCall } from "./api-calls.ts";
import type { HostShare } from "./host-share.ts";
import { JoinedRank } from "./joined-rank.ts";
import { listenForRanks, type Greeting, type Order, type RankExit, type Report } from "./link.ts";
import { exitCodeOf, firstFailure, type End } from "./outcome.ts";
import { remoteChild } from "./remote-child.ts";
import { startRanks, startSweep, whyNoRanks, type Step, type Wiring } from "./steps.ts";

export interface RankServices extends Wiring {
  job: Job;
  pod: PodState;
  /** The pod's spec with the facts of its job, and with the marks that each host fills in for itself. */
  specText(this: void): string;
  /** As this process reaches it. */
  apiServer: ApiRouteSpec["server"] | undefined;
}

/** How long a rank may take to obey, before srun is told to kill them all. */
const patienceSeconds = 20;
const measuringSeconds = 2;
/** Slurm signals each host by itself, so this process may hear later than a rank. */
const signalLagSeconds = 3;

export class Ranks implements RunningContainer {
  readonly stdin = undefined;
  readonly stdout = new PassThrough();
  readonly stderr = new PassThrough();
  readonly exited: Promise<number>;
  /** By host, once its first rank runs. */
  readonly shares = new Map<string, HostShare>();
  readonly #services: RankServices;
  readonly #instance: Instance;
  readonly #stopSignal: NodeJS.Signals | number;
  readonly #changes = new Changes();
  readonly #ranks = new Map<number, JoinedRank>();
  readonly #exits: (RankExit & End & { rank: number })[] = [];
  readonly #execs = new Map<number, Channel | undefined>();
  readonly #told = new Set<string>();
  #step: Step | undefined;
  #spec: Buffer;
  #size = Infinity;
  #nextExec = 0;
  /** Some rank was told to start, so something may have run. */
  #hasBegun = false;
  #isStopping = false;
  #hasLost = false;
  #isOver = false;
  #startFailure: Error | undefined;

  private constructor(services: RankServices, instance: Instance, { stopSignal = "SIGTERM" }: Launch) {
    this.#services = services;
    this.#instance = instance;
    this.#stopSignal = stopSignal;
    this.#spec = Buffer.from(services.specText());
    this.exited = this.#run();
  }

  /** Resolves once every rank runs, or the ranks are being stopped. */
  static async start(services: RankServices, instance: Instance, launch: Launch): Promise<Ranks> {
    const ranks = new Ranks(services, instance, launch);
    const allRun = (): boolean =>
      ranks.#count(({ state }) => state !== "waiting" && state !== "starting") === ranks.#size;
    await Promise.race([ranks.exited, ranks.#changes.until(() => ranks.#step)]);
    await ranks.#changes.until(() => ranks.#isStopping || ranks.#isOver || allRun(), Infinity, services.pod.ending);
    if (!ranks.#startFailure && !(ranks.#isStopping && !ranks.#hasBegun)) return ranks;
    for (const stream of [ranks.stdout, ranks.stderr]) stream.resume();
    ranks.kill();
    await ranks.exited;
    throw ranks.#startFailure as Error;
  }

  /** Leads srun's process group. When that is killed, so are the ranks. */
  get pid(): number {
    return this.#step?.pid as number;
  }

  /** Each rank knows for itself whether Slurm's SIGTERM has come. */
  shield(graceSeconds: number): Promise<boolean> {
    const { shields, times } = this.#services.job;
    const expectsSigterm = Boolean(shields?.expectsSigterm || times?.preempted);
    this.#orderAll({ type: "shield", graceSeconds, expectsSigterm });
    return Promise.resolve(false);
  }

  /** The ranks get one stop signal, whether for a rank's failure or for the pod's end. */
  signal(signal: NodeJS.Signals | number): void {
    if (!this.#isStopping) this.#orderAll({ type: "signal", signal });
    this.#stop();
  }

  kill(): void {
    this.#orderAll({ type: "kill" });
    this.#stop();
    void this.#afterUnlessOver(patienceSeconds, () => this.#step?.cancel());
  }

  async exec(command: string[], { stdin, tty }: StreamOptions): Promise<Child> {
    const first = this.#ranks.get(0);
    if (!first?.isLive) throw new Error("commands run in rank 0, which is not running");
    const id = this.#nextExec++;
    this.#execs.set(id, undefined);
    first.order({ type: "execute", id, command, stdin, tty });
    const child = new Promise<Child>((resolve, reject) => {
      const arrived = (): boolean => {
        const channel = this.#execs.get(id);
        // At once, since its next message may have come with its first.
        if (channel) resolve(remoteChild(channel, { stdin, tty }));
        return channel !== undefined || first.state === "lost";
      };
      void this.#changes.until(arrived, inSeconds(patienceSeconds)).then(() => {
        reject(new Error("rank 0 does not answer"));
      });
    });
    return child.finally(() => this.#execs.delete(id));
  }

  /** Of all ranks together. One that does not answer in time counts as it last did. */
  async usage(): Promise<Usage> {
    const asked = [...this.#ranks.values()].map((rank) => ({ rank, before: rank.usage }));
    this.#orderAll({ type: "measure" });
    const answered = (): boolean => asked.every(({ rank, before }) => !rank.isLive || rank.usage !== before);
    await this.#changes.until(answered, inSeconds(measuringSeconds));
    const total = { time: Date.now(), cpuNanoseconds: 0, workingSetBytes: 0 };
    for (const { rank } of asked) {
      total.cpuNanoseconds += rank.usage?.cpuNanoseconds ?? 0;
      if (rank.isLive) total.workingSetBytes += rank.usage?.workingSetBytes ?? 0;
    }
    return total;
  }

  termination(): Termination {
    const decisive = firstFailure(this.#exits) ?? this.#exits.find(({ rank }) => rank === 0);
    return decisive?.termination ?? { message: "", outOfMemory: false };
  }

  async #run(): Promise<number> {
    const { job, pod, type } = this.#services;
    const srun = job.slurm.path("srun");
    const listener = await listenForRanks(pod.spec.podIP, (greeting, channel) => this.#greet(greeting, channel));
    const step = (this.#step = startRanks(srun, pod.folder.path, this.#services, listener.address));
    this.#changes.notify();
    this.#followSpec();
    const ofSrun = await step.exited;
    listener.close();
    await this.#hangUp();
    if (!this.#hasBegun) this.#startFailure = whyNoRanks(type, step.words(), ofSrun);
    const wereLost = this.#hasBegun && this.#hasLost;
    if (wereLost && !firstFailure(this.#exits) && !pod.isEnding)
      this.#warn(`Slurm ended the ranks, as it does for MPI_Abort: ${step.words() || `srun exited with ${ofSrun}`}`);
    this.#isOver = true;
    this.#changes.notify();
    pod.changes.notify();
    if (this.#exits.some(({ wasSignalled }) => wasSignalled)) await this.#learnWhySignalled();
    if (wereLost && pod.status.signalled !== "terminated") {
      const sweep = startSweep(srun, pod.folder.path);
      await Promise.race([sweep.exited, sleep(patienceSeconds * 1000)]);
      sweep.cancel();
    }
    for (const stream of [this.stdout, this.stderr]) stream.end();
    return exitCodeOf(this.#exits, this.#size, ofSrun);
  }

  /** A rank that has outlived srun ends with its link. */
  async #hangUp(): Promise<void> {
    const all = [...this.#ranks.values()];
    for (const { link } of all) link.end();
    const limit = setTimeout(() => all.forEach(({ link }) => link.destroy()), patienceSeconds * 1000);
    await Promise.all(all.map(({ gone }) => gone));
    clearTimeout(limit);
  }

  /** Ranks that answer Slurm's SIGTERM with 0 must not make a pod look finished whose job was preempted or cancelled. */
  async #learnWhySignalled(): Promise<void> {
    const { job, pod } = this.#services;
    if (!pod.isEnding && job.site.preempts && (await job.ask())?.preempted) failAsPreempted(job, pod);
    await pod.changes.until(() => pod.isEnding, inSeconds(signalLagSeconds));
  }

  #followSpec(): void {
    const { pod, specText } = this.#services;
    let sent = pod.spec;
    void pod.changes.until(() => {
      const text = pod.spec === sent ? undefined : ignoringErrors(specText);
      if (text) {
        [sent, this.#spec] = [pod.spec, Buffer.from(text)];
        for (const rank of this.#ranks.values()) if (rank.isLive) rank.sendSpec(this.#spec);
      }
      return this.#isOver;
    });
  }

  #greet(greeting: Greeting, channel: Channel): void {
    const { apiServer } = this.#services;
    if (greeting.type === "rank") this.#join(greeting, channel);
    else if (greeting.type === "execOf" && this.#execs.has(greeting.id)) this.#execs.set(greeting.id, channel);
    else if (greeting.type === "callOfApi" && apiServer) void carryApiCall(channel, apiServer);
    else channel.destroy();
    this.#changes.notify();
  }

  /** No container starts before all tasks have called. On each host, the lowest rank then goes first. */
  #join(greeting: Extract<Greeting, { type: "rank" }>, link: Channel): void {
    const rank: JoinedRank = new JoinedRank(greeting, link, this, (report) => {
      this.#hear(rank, report);
      this.#changes.notify();
    });
    this.#size = greeting.size;
    this.#ranks.set(rank.number, rank);
    void link.closed.then(() => this.#lose(rank));
    if (this.#ranks.size < this.#size || this.#isStopping) return;
    const downwards = [...this.#ranks.values()].sort((a, b) => b.number - a.number);
    for (const first of new Map(downwards.map((one) => [one.host, one])).values()) this.#start(first, undefined);
  }

  #start(rank: JoinedRank, share: HostShare | undefined): void {
    this.#hasBegun = true;
    rank.state = "starting";
    rank.sendSpec(this.#spec);
    rank.order({ type: "start", instanceId: this.#instance.id, share });
  }

  #hear(rank: JoinedRank, report: Report): void {
    switch (report.type) {
      case "started":
        rank.state = "running";
        if (this.shares.has(rank.host)) return;
        this.shares.set(rank.host, report.share);
        for (const other of this.#ranks.values())
          if (other.host === rank.host && other.state === "waiting") this.#start(other, report.share);
        return;
      case "notStarted":
        rank.state = "exited";
        // Other ranks may have run, so this is never tried again as if nothing had.
        if (!this.#isStopping) this.#startFailure = new StartError(`${rank.name}: ${report.message}`);
        return this.kill();
      case "exited":
        rank.state = "exited";
        this.#exits.push({ ...report, rank: rank.number, wasForced: report.wasSignalled || this.#hasLost });
        if (report.code === 0 || this.#isStopping || this.#services.pod.isEnding) return;
        this.#warn(`${rank.name} exited with ${report.code}, so the others are stopped.`);
        return this.#stopOthers();
      case "cleared":
        rank.state = "over";
        return this.#releaseOnceOver();
      case "measured":
        rank.usage = report.usage;
        return;
      case "event":
        if (!this.#told.has(report.event.message)) this.#services.pod.event(report.event);
        this.#told.add(report.event.message);
    }
  }

  #lose(rank: JoinedRank): void {
    if (rank.state === "over") return;
    rank.state = "lost";
    this.#hasLost = true;
    if (this.#isStopping) this.#releaseOnceOver();
    else this.#stopOthers();
    this.#changes.notify();
  }

  /** They would wait for the missing one for ever. */
  #stopOthers(): void {
    const { terminationGracePeriodSeconds } = this.#services.pod.spec;
    void this.shield(terminationGracePeriodSeconds);
    this.signal(this.#stopSignal);
    void this.#afterUnlessOver(terminationGracePeriodSeconds, () => this.kill());
  }

  #stop(): void {
    this.#isStopping = true;
    if (!this.#hasBegun) this.#step?.cancel();
    for (const rank of this.#ranks.values()) if (rank.state === "waiting") rank.state = "over";
    this.#releaseOnceOver();
    this.#changes.notify();
  }

  /** The tasks end together, since a host's first holds what the others use. */
  #releaseOnceOver(): void {
    if (this.#count(({ state }) => state === "over" || state === "lost") < this.#size) return;
    for (const { link } of this.#ranks.values()) link.end();
  }

  async #afterUnlessOver(seconds: number, act: () => void): Promise<void> {
    await this.#changes.until(() => this.#isOver, inSeconds(seconds));
    if (!this.#isOver) act();
  }

  #count(matches: (rank: JoinedRank) => boolean): number {
    let count = 0;
    for (const rank of this.#ranks.values()) if (matches(rank)) count++;
    return count;
  }

  #orderAll(order: Order): void {
    for (const rank of this.#ranks.values()) if (rank.isLive) rank.order(order);
  }

  #warn(message: string): void {
    this.#services.pod.event({
      type: "Warning",
      reason: "RankFailed",
      message,
      container: this.#instance.container.name,
    });
  }
}
