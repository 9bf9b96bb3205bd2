import { readdir } from "node:fs/promises";
import { Changes, grouped, messageOf, sleep, type Workload } from "../../exports/sdk.ts";
import { hasEnded } from "./job-facts.ts";
import { JobPod, type JobServices } from "./job-pod.ts";

/** With no job to follow, Slurm is asked only for those that should not be there. */
const idlePollMs = 60_000;
/** One folder is listed for all jobs that may start: often after a submission, and then less so. */
const startCheck = { eagerMs: 50, eagerForMs: 10_000, laterMs: 1000 };

/** The pods that have a folder, and the two loops that follow all of their jobs. */
export class JobPods {
  readonly #services: JobServices;
  readonly #pods = new Map<string, JobPod>();
  readonly #changes = new Changes();
  /** A pod has gone whose job Slurm may still have. */
  #maySweep = false;

  constructor(services: JobServices) {
    this.#services = services;
    for (const { node, uid } of services.work.pods()) this.#pods.set(uid, new JobPod(node, uid, services));
    services.work.retainAnnouncements(new Set(this.#pods.keys()));
  }

  get(uid: string): JobPod | undefined {
    return this.#pods.get(uid);
  }

  obtain(node: string, { uid, namespace, name }: Workload): JobPod {
    const pod = this.#pods.get(uid) ?? new JobPod(node, uid, this.#services);
    pod.workload = { uid, namespace, name };
    this.#pods.set(uid, pod);
    return pod;
  }

  all(): JobPod[] {
    return [...this.#pods.values()];
  }

  /** A job was submitted, or may have been. */
  submitted(): void {
    this.#changes.notify();
  }

  async remove(uid: string): Promise<void> {
    await this.#pods.get(uid)?.supervisor.remove();
    // Under an absent mount there seemed to be nothing to remove.
    this.#services.work.check();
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

  async #keepPolling(heard: (failure: string | undefined) => void): Promise<void> {
    const { signal, options } = this.#services.context;
    const hasWork = (): boolean => this.#maySweep || this.all().some((pod) => pod.wasTried && !pod.over);
    while (!signal.aborted) {
      const failure = await this.#poll().then(() => undefined, messageOf);
      if (signal.aborted) return;
      heard(failure);
      const idleUntil = performance.now() + idlePollMs;
      if (!failure)
        await this.#changes.until(
          () => signal.aborted || hasWork(),
          () => idleUntil,
        );
      await sleep(options.pollInterval, signal);
    }
  }

  async #poll(): Promise<void> {
    const { context, controller, work } = this.#services;
    const answers = new Map(this.all().map((pod) => [pod.workload.uid, this.#guarded(pod, () => pod.expectAnswer())]));
    this.#maySweep = false;

    const known = new Map(
      this.all().map(({ id = "", workload: { uid }, supervisor }) => [
        id,
        { uid, folder: supervisor.client.folder.path },
      ]),
    );
    known.delete("");
    const byPod = grouped(await controller.jobsOf(work.owner.mark, known), ({ uid }) => [uid]);

    // Slurm's word alone would lose the exit code that the job has written down.
    if (!work.isPresent()) return;

    const unwanted = this.all().flatMap((pod) => {
      const { uid } = pod.workload;
      return this.#guarded(pod, () => answers.get(uid)?.(byPod.get(uid) ?? [])) ?? [];
    });
    for (const [uid, jobs] of byPod) if (!this.#pods.has(uid)) unwanted.push(...jobs.filter((job) => !hasEnded(job)));
    for (const { id } of unwanted.filter(({ state }) => state !== "COMPLETING")) {
      context.log.info({ job: id }, "cancelling a job that no pod wants");
      this.#maySweep = true;
      // The next poll sees whether it worked.
      controller.cancel(id).catch(() => {});
    }
  }

  async #keepCheckingStarts(): Promise<void> {
    const { context, work } = this.#services;
    const { signal } = context;
    const awaited = (): JobPod[] =>
      this.all().filter((pod) => pod.wasTried && !pod.over && !pod.supervisor.announcement);
    const isNew = (pod: JobPod): boolean => performance.now() - pod.submittedAt < startCheck.eagerForMs;
    while (!signal.aborted) {
      await this.#changes.until(() => signal.aborted || awaited().length > 0);
      const names = new Set(await readdir(work.announcements).catch(() => []));
      for (const pod of awaited()) {
        if (names.has(`${pod.workload.uid}.json`)) pod.look();
      }
      await sleep(startCheck.eagerMs, signal);
      const due = performance.now() + startCheck.laterMs;
      await this.#changes.until(
        () => signal.aborted || awaited().some(isNew),
        () => due,
      );
    }
  }

  /** One pod whose files cannot be read holds up no other. */
  #guarded<T>({ workload }: JobPod, work: () => T): T | undefined {
    try {
      return work();
    } catch (error) {
      this.#services.context.event(workload.uid, {
        type: "Warning",
        reason: "FailedToReadJob",
        message: messageOf(error),
      });
      return undefined;
    }
  }
}
