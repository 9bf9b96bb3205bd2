import { join } from "node:path";
import { podFolder, SiteError, type SupervisorSpec } from "../../exports/pods.ts";
import { allFinished, backoffMs, Changes, grouped, messageOf, sleep, type Workload } from "../../exports/sdk.ts";
import { Allocation, type BeforeQuery } from "./allocation.ts";
import { hasEnded } from "./job-facts.ts";
import { type JobServices, MemberPod } from "./member-pod.ts";
import type { Job } from "./queue.ts";
import { SharedAllocation } from "./shared/shared-allocation.ts";
import { Submission } from "./submission.ts";

/** With no job to follow, Slurm is asked only for those that should not be there, which come soon or never. */
const idlePolls = { initialMs: 60_000, maxMs: 1_800_000 };
/** One folder is listed for all jobs that may start: often after a submission, and then less so. */
const startCheck = { eagerMs: 50, eagerForMs: 10_000, laterMs: 1000 };

/** A pod or a shared allocation whose announcement may come. */
interface Start {
  key: string;
  allocation: Allocation;
  read(this: void): Promise<void>;
}

/** The pods that have a folder, their allocations, and the two loops that follow all of these. */
export class Allocations {
  readonly #services: JobServices;
  readonly #pods = new Map<string, MemberPod>();
  readonly #shared = new Set<SharedAllocation>();
  readonly #changes = new Changes();
  #hasChanged = false;
  /** A pod has gone whose job Slurm may still have. */
  #maySweep = false;

  private constructor(services: JobServices) {
    this.#services = services;
  }

  static async open(services: JobServices): Promise<Allocations> {
    const allocations = new Allocations(services);
    await allFinished((await services.work.pods()).map(({ node, uid }) => allocations.#load(node, uid)));
    await allFinished((await services.work.sharedKeys()).map((key) => allocations.#loadShared(key)));
    await services.work.retainAnnouncements(
      new Set([...allocations.#pods.keys(), ...allocations.#all().map(({ key }) => key)]),
    );
    return allocations;
  }

  pod(uid: string): MemberPod | undefined {
    return this.#pods.get(uid);
  }

  pods(): MemberPod[] {
    return [...this.#pods.values()];
  }

  shared(): SharedAllocation[] {
    return [...this.#shared];
  }

  /** A shared allocation that is yet to be submitted. */
  plan(record: Parameters<typeof SharedAllocation.plan>[0]): SharedAllocation {
    const allocation = SharedAllocation.plan(record, { ...this.#services, changed: this.changed });
    this.#shared.add(allocation);
    return allocation;
  }

  /** Gives a new pod an allocation of its own, which is submitted only if it gets no other. */
  async place(node: string, { uid, namespace, name }: Workload): Promise<MemberPod> {
    const pod = this.#pods.get(uid) ?? (await this.#load(node, uid));
    pod.workload = { uid, namespace, name };
    return pod;
  }

  /** A job was submitted, or may have been, or a shared allocation has news. */
  readonly changed = (): void => {
    if (this.#hasChanged) return;
    this.#hasChanged = true;
    this.#changes.notify();
  };

  /** For the one loop that looks after shared allocations. */
  async nextChange(deadline: number): Promise<void> {
    await this.#changes.until(() => this.#hasChanged, deadline, this.#services.context.signal);
    // The changes of one turn of the event loop count as one.
    await new Promise(setImmediate);
    this.#hasChanged = false;
    this.#changes.notify();
  }

  async remove(uid: string): Promise<void> {
    const pod = this.#pods.get(uid);
    await pod?.supervisor.remove();
    await pod?.shared?.forget(pod);
    // Under an absent mount there seemed to be nothing to remove.
    await this.#services.work.check();
    this.#pods.delete(uid);
    this.#maySweep = true;
    this.#changes.notify();
  }

  /** `heard` gets the outcome of each poll. */
  follow(heard: (failure: string | undefined) => void): void {
    this.#services.context.signal.addEventListener("abort", () => this.#changes.notify());
    void this.#keepPolling(heard);
    void this.#keepCheckingStarts();
  }

  /** Each pod has an allocation of its own, which has the pod's folder and its UID. */
  async #load(node: string, uid: string): Promise<MemberPod> {
    const { site, work } = this.#services;
    const folder = podFolder(work.podFolder(node, uid));
    const [submission, spec] = await Promise.all([
      Submission.open(site, folder.path),
      site.readRecord(folder.spec, 1).catch((error: unknown) => {
        if (error instanceof SiteError) throw error;
      }) as Promise<SupervisorSpec | undefined>,
    ]);
    const allocation = new Allocation(uid, folder, submission, this.#services);
    const pod = this.#pods.get(uid) ?? new MemberPod({ node, uid, folder, spec }, allocation, this.#services);
    this.#pods.set(uid, pod);
    return pod;
  }

  async #loadShared(key: string): Promise<void> {
    const { site, work } = this.#services;
    const services = { ...this.#services, changed: this.changed };
    const allocation = await SharedAllocation.open(key, (uid) => this.pod(uid), services);
    if (allocation) this.#shared.add(allocation);
    else await site.removeTree(join(work.allocations, key));
  }

  #all(): Allocation[] {
    return [...this.#shared, ...this.pods().flatMap(({ shared, allocation }) => (shared ? [] : allocation))];
  }

  async #keepPolling(heard: (failure: string | undefined) => void): Promise<void> {
    const { signal, options } = this.#services.context;
    const hasWork = (): boolean =>
      this.#maySweep ||
      this.shared().some(({ isSpent }) => isSpent) ||
      this.#all().some(({ wasTried, over }) => wasTried && !over);
    for (let idle = 1; !signal.aborted; idle = hasWork() ? 1 : idle + 1) {
      const failure = await this.#poll().then(() => undefined, messageOf);
      if (signal.aborted) return;
      heard(failure);
      const idleUntil = performance.now() + backoffMs(idlePolls, idle, 0);
      if (!failure)
        await this.#changes.until(
          () => signal.aborted || hasWork(),
          () => idleUntil,
        );
      await sleep(options.pollInterval, signal);
    }
  }

  /** If the site fails to answer at any step, the poll fails and nothing is judged. */
  async #poll(): Promise<void> {
    const { context, controller, work } = this.#services;
    const asked = new Map<Allocation, BeforeQuery>();
    await this.#forEach(this.#all(), async (allocation) => asked.set(allocation, await allocation.beforeQuery()));
    this.#maySweep = false;

    const known = new Map(this.#all().map(({ id = "", key, folder }) => [id, { key, folder: folder.path }]));
    known.delete("");
    const byKey = grouped(await controller.jobsOf(work.owner.mark, known), ({ key }) => [key]);
    const answeredAt = performance.now();
    const jobsOf = ({ key }: Allocation): Job[] => byKey.get(key) ?? [];

    // Slurm's word alone would lose the exit code that the job has written down.
    if (!(await work.isPresent())) return;
    await this.#forEach([...asked.keys()], (one) => one.readFiles(asked.get(one) as BeforeQuery, jobsOf(one)));
    if (!(await work.isPresent())) return;

    const unwanted: Job[] = [];
    await this.#forEach(this.#all(), async (allocation) => {
      const before = asked.get(allocation);
      if (before) unwanted.push(...allocation.takeAnswer(before, jobsOf(allocation), answeredAt));
    });
    const keys = new Set(this.#all().map(({ key }) => key));
    for (const [key, jobs] of byKey) if (!keys.has(key)) unwanted.push(...jobs.filter((job) => !hasEnded(job)));
    for (const { id } of unwanted.filter(({ state }) => state !== "COMPLETING")) {
      context.log.info({ job: id }, "cancelling a job that no pod wants");
      this.#maySweep = true;
      // The next poll sees whether it worked.
      controller.cancel(id).catch(() => {});
    }
    const spent = this.shared().filter(({ isSpent }) => isSpent);
    await this.#forEach(spent, (one) => one.remove().then(() => this.#shared.delete(one)));
  }

  async #keepCheckingStarts(): Promise<void> {
    const { context, site, work } = this.#services;
    const { signal } = context;
    const isAwaited = ({ allocation, over, supervisor, shared }: MemberPod): boolean =>
      !over && allocation.wasTried && !supervisor.announcement && !shared?.isWatched;
    const awaited = (): Start[] => [
      ...this.pods()
        .filter(isAwaited)
        .map((pod) => ({ key: pod.workload.uid, allocation: pod.allocation, read: () => pod.readFiles() })),
      ...this.shared()
        .filter(({ wasTried, isAlive, announcement }) => wasTried && isAlive && !announcement)
        .map((one) => ({ key: one.key, allocation: one, read: () => one.readAnnouncement() })),
    ];
    const isNew = ({ allocation }: Start): boolean =>
      performance.now() - allocation.submittedAt < startCheck.eagerForMs;
    while (!signal.aborted) {
      await this.#changes.until(() => signal.aborted || awaited().length > 0);
      const names = new Set((await site.list(work.announcements).catch(() => [])).map(({ name }) => name));
      const announced = awaited().filter(({ key }) => names.has(`${key}.json`));
      await Promise.allSettled(announced.map(({ read }) => read()));
      await sleep(startCheck.eagerMs, signal);
      const due = performance.now() + startCheck.laterMs;
      await this.#changes.until(
        () => signal.aborted || awaited().some(isNew),
        () => due,
      );
    }
  }

  /** One allocation whose files cannot be read holds up no other. */
  async #forEach<T extends Allocation>(allocations: T[], step: (allocation: T) => Promise<unknown>): Promise<void> {
    const tell = (failed: Allocation, error: unknown): void => {
      if (error instanceof SiteError) throw error;
      const event = { type: "Warning", reason: "FailedToReadJob", message: messageOf(error) } as const;
      for (const { allocation, workload } of this.pods())
        if (allocation === failed) this.#services.context.event(workload.uid, event);
    };
    await allFinished(allocations.map((one) => step(one).catch((error: unknown) => tell(one, error))));
  }
}
