import {
  closeSync,
  existsSync,
  fstatSync,
  openSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import type { Server, Socket } from "node:net";
import { basename, join } from "node:path";
import { onAbort } from "../../../async/abort.ts";
import { inSeconds } from "../../../async/changes.ts";
import { sleep } from "../../../async/time.ts";
import { ignoringErrors, messageOf } from "../../../data/errors.ts";
import { readVersioned, refreshFolder } from "../../../host/files.ts";
import {
  parseTicketName,
  type AgentNews,
  type AllocationFolder,
  type AllocationSpec,
  type SharedRouter,
  type Ticket,
} from "../../protocol/allocation.ts";
import { jobWords, type JobSpec } from "../../protocol/job.ts";
import { podFolder, type SupervisorSpec } from "../../protocol/pod-folder.ts";
import { claimPorts } from "../host-network/port-claims.ts";
import type { Job } from "../job/job.ts";
import { scratchFolder } from "../job/join.ts";
import { failAsOverdue, secondsUntilStop } from "../job/notices.ts";
import { runInJob, type PlaceInJob } from "../job/run-in-job.ts";
import { JobRouter } from "../network/job-router.ts";
import { readSpec, type PodState } from "../pod-state.ts";
import { wasRemoved } from "../pod/abandonment.ts";
import { SharedTrees } from "../runtimes/apptainer/root/shared-trees.ts";
import { MemoryGuard } from "./memory-guard.ts";

const lookSeconds = 1;
const folderCheckMs = 2000;

/** Supervises the pods of one slot of a shared allocation, all in this process. It needs no farlet, and ends when idle. */
export class Agent {
  readonly #job: Job;
  readonly #folder: AllocationFolder;
  readonly #spec: AllocationSpec;
  readonly #slot: number;
  readonly #memory: MemoryGuard | undefined;
  readonly #listeners = new Set<Socket>();
  /** By their tickets' names, the pods that it runs or is looking at. */
  readonly #running = new Set<string>();
  readonly #ended = new AbortController();
  /** What the pods of a pool share, from its first pod on. */
  #scratch: ReturnType<typeof scratchFolder> | undefined;
  #router: JobRouter | undefined;
  #trees: SharedTrees | undefined;
  #isPrompted = false;
  #isClosing = false;
  #hasFailed = false;
  #isMarkedBusy = false;
  #busyAt = performance.now();
  /** How many of those it has taken. */
  #taken = 0;
  #exitCode = 0;

  constructor(job: Job, folder: AllocationFolder, spec: AllocationSpec, slot: number) {
    this.#job = job;
    this.#folder = folder;
    this.#spec = spec;
    this.#slot = slot;
    this.#memory = spec.room && new MemoryGuard(spec.room.mebibytes);
  }

  /** Gives the job's exit code, which in a gang is that of the slot's last pod. */
  async run(listener?: Server): Promise<number> {
    const job = this.#job;
    listener?.on("secureConnection", (socket: Socket) => this.#accept(socket));
    if (this.#spec.room) await job.ask();
    onAbort(job.closing, () => this.#close());
    while (!this.#isClosing && !job.closing.aborted) {
      this.#isPrompted = false;
      // A folder that is away for now holds up only the pods that have not begun.
      ignoringErrors(() => this.#look());
      await job.changes.until(() => this.#isPrompted, inSeconds(lookSeconds));
      if (this.#taken > 0) this.#busyAt = performance.now();
      else if (!this.#isPrompted && performance.now() - this.#busyAt > this.#spec.idleSeconds * 1000) this.#close();
    }
    await job.changes.until(() => this.#running.size === 0);
    ignoringErrors(() => this.#markBusy());
    // srun answers a failed task by killing the others, whose pods may still be saving their work.
    const othersAreBusy = (): unknown => ignoringErrors(() => readdirSync(this.#folder.busy).length);
    while (this.#exitCode !== 0 && !this.#hasFailed && othersAreBusy()) await sleep(lookSeconds * 1000);
    this.#ended.abort();
    await this.#scratch?.remove();
    return this.#hasFailed ? 1 : this.#exitCode;
  }

  #accept(socket: Socket): void {
    this.#listeners.add(socket);
    socket.on("error", () => {}).once("close", () => this.#listeners.delete(socket));
    socket.on("data", () => this.#prompt());
    this.#prompt();
  }

  #prompt(): void {
    this.#isPrompted = true;
    this.#job.changes.notify();
  }

  /** It takes no further pod. */
  #close(): void {
    this.#isClosing = true;
    this.#tell({ closing: true });
    this.#prompt();
  }

  #tell(news: AgentNews): void {
    for (const socket of this.#listeners) socket.write(`${JSON.stringify(news)}\n`);
  }

  #look(): void {
    const { path, offers, busy, release } = this.#folder;
    refreshFolder(path);
    if (existsSync(release)) return this.#close();
    for (const name of readdirSync(offers)) {
      if (parseTicketName(name)?.slot !== this.#slot || this.#running.has(name)) continue;
      this.#running.add(name);
      void this.#serve(name)
        .catch((error: unknown) => this.#fail(error))
        .finally(() => {
          this.#running.delete(name);
          this.#job.changes.notify();
        });
    }
    this.#markBusy();
    // A gang keeps every slot while any of its pods runs, since a member may be replaced.
    if (!this.#spec.room && this.#taken === 0 && readdirSync(busy).length > 0) this.#busyAt = performance.now();
  }

  #markBusy(): void {
    const isBusy = this.#taken > 0;
    if (this.#spec.room || isBusy === this.#isMarkedBusy) return;
    const mark = join(this.#folder.busy, `${this.#slot}`);
    if (isBusy) writeFileSync(mark, "");
    else rmSync(mark, { force: true });
    this.#isMarkedBusy = isBusy;
  }

  /** A pod cannot be run, which only the job's end tells farlet. A pool's other pods may finish first, and a gang's may not. */
  #fail(error: unknown): void {
    const message = messageOf(error);
    process.stderr.write(`${jobWords.supervisor}: ${message}\n`);
    this.#hasFailed = true;
    if (!this.#spec.room) for (const pod of this.#job.pods) pod.fail({ reason: "SlurmJobFailed", message });
    this.#close();
  }

  /** Gives undefined for an offer that is not to be taken now. The next look tries again. */
  async #take(
    name: string,
  ): Promise<{ ticket: Ticket; spec: SupervisorSpec; releasePorts(this: void): void } | undefined> {
    const { offers, taken } = this.#folder;
    const ticket = readVersioned<Ticket>(join(offers, name), 1);
    if (!ticket || (ticket.needsSeconds ?? 0) > (this.#job.secondsLeft ?? Infinity)) return undefined;
    refreshFolder(ticket.folder);
    const spec = readSpec(podFolder(ticket.folder));
    if (this.#spec.room) this.#share(spec);
    const releasePorts = await claimPorts(spec, spec.job as JobSpec);
    try {
      if (this.#isClosing) throw new Error("the agent is closing");
      renameSync(join(offers, name), join(taken, name));
    } catch (error) {
      releasePorts();
      throw error;
    }
    return { ticket, spec, releasePorts };
  }

  async #serve(name: string): Promise<void> {
    const taken = await this.#take(name).catch((error: unknown) => {
      if (messageOf(error).startsWith(jobWords.portClaimed)) throw error;
    });
    if (!taken) return;
    const { ticket, spec, releasePorts } = taken;
    const { gpus, size } = ticket;
    const began: PlaceInJob["began"] = (pod, runner) => {
      this.#tell({ announced: spec.workload.uid });
      this.#memory?.cover(pod, runner, size.mebibytes);
      followRemoval(pod);
      if (ticket.limitSeconds) void enforceLimit(pod, ticket.limitSeconds);
    };
    const place = { releasePorts, began, router: this.#router, trees: this.#trees, gpus, size };
    this.#taken++;
    ignoringErrors(() => this.#markBusy());
    try {
      const exitCode = await runInJob(this.#job, podFolder(ticket.folder), spec, place);
      if (!this.#spec.room) this.#exitCode = exitCode ?? this.#exitCode;
      this.#busyAt = performance.now();
    } catch (error) {
      releasePorts();
      // On a full disk the pod could not be announced. Nothing of it has run, so it is on offer again.
      if (existsSync(spec.job?.announcement ?? "")) throw error;
      renameSync(join(this.#folder.taken, name), join(this.#folder.offers, name));
    } finally {
      this.#taken--;
    }
  }

  #share({ network }: SupervisorSpec): void {
    const { path } = (this.#scratch ??= scratchFolder(this.#spec.job, this.#folder, basename(this.#folder.path)));
    this.#trees ??= new SharedTrees(join(path, "trees"));
    if (!network || this.#router) return;
    const own = readVersioned<SharedRouter>(this.#folder.router, 1);
    if (!own) throw new Error(`${this.#folder.router} does not exist`);
    this.#router = new JobRouter({ ...own, folder: path, signal: this.#ended.signal });
  }
}

function followRemoval(pod: PodState): void {
  const { path } = pod.folder;
  const device = ignoringErrors(() => statSync(path).dev) ?? 0;
  const fd = ignoringErrors(() => openSync(path, "r"));
  const checking = setInterval(() => {
    const held = fd === undefined ? undefined : ignoringErrors(() => fstatSync(fd));
    if (wasRemoved(path, device, held)) pod.abandon();
  }, folderCheckMs);
  onAbort(pod.left, () => {
    clearInterval(checking);
    if (fd !== undefined) ignoringErrors(() => closeSync(fd));
  });
}

async function enforceLimit(pod: PodState, limit: number): Promise<void> {
  await sleep(secondsUntilStop({ limit, left: limit }, pod.spec.terminationGracePeriodSeconds) * 1000, pod.ending);
  if (!pod.isEnding) failAsOverdue(pod, "The pod was stopped a grace period before the time that it had declared.");
}
