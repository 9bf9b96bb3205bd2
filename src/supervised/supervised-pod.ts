import { mkdirSync, statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import { readIfExists, readVersioned, writeFileDurable } from "../host/files.ts";
import { messageOf } from "../kube/log.ts";
import { childController } from "../kube/abort.ts";
import { backoffMs, sleep } from "../kube/time.ts";
import type { PodFacts, ProviderContext, StopOptions, Workload } from "../provider.ts";
import { Channel } from "../supervisor/protocol/channel.ts";
import {
  formatVersion,
  type PodFolder,
  type StopRequest,
  type SupervisorSpec,
  type SupervisorStatus,
} from "../supervisor/protocol/pod-folder.ts";
import type { SupervisorLink } from "./local-link.ts";
import type { RuntimePlanner } from "./runtimes/planner.ts";

export type PodHooks = Pick<ProviderContext, "report" | "resync" | "event" | "signal" | "hostIP"> &
  Pick<RuntimePlanner, "backsOff">;

/** How long after the grace period a supervisor that has not finished is replaced. */
const patienceMs = 30_000;

function containerFacts({ containers }: SupervisorStatus): PodFacts["containers"] {
  return Object.fromEntries(Object.entries(containers).map(([name, { facts }]) => [name, facts]));
}

/** farlet's side of one supervisor: it writes what the pod should be, keeps a supervisor alive, and passes on its facts. */
export class SupervisedPod {
  readonly workload: Workload;
  readonly folder: PodFolder;
  /** The last facts of a workload whose folder has vanished. */
  lost: PodFacts["containers"] | undefined;
  readonly #link: SupervisorLink;
  readonly #context: PodHooks;
  #specText: string | undefined;
  #awaitsVolumes = false;
  #status: SupervisorStatus | undefined;
  #channel: Channel | undefined;
  #attending: Promise<void> | undefined;
  #waiting: (() => void)[] = [];

  constructor(workload: Workload, folder: PodFolder, link: SupervisorLink, context: PodHooks) {
    this.workload = workload;
    this.folder = folder;
    this.#link = link;
    this.#context = context;
  }

  /** Whether a supervisor may ever have been started. A look-up that fails does not say no. */
  get exists(): boolean {
    try {
      return statSync(this.folder.spec, { throwIfNoEntry: false }) !== undefined;
    } catch {
      return true;
    }
  }

  /** The spec is on disk before any supervisor starts, so a crash at any point leaves something that can be listed. */
  async apply(spec: SupervisorSpec): Promise<void> {
    const text = JSON.stringify(spec);
    this.#awaitsVolumes = spec.awaitsVolumes ?? false;
    if (text !== (this.#specText ??= readIfExists(this.folder.spec))) {
      mkdirSync(this.folder.path, { recursive: true, mode: 0o700 });
      await writeFileDurable(this.folder.spec, text);
      this.#specText = text;
      this.#channel?.send({ type: "reload" });
    }
    void this.attend();
  }

  /** Follows the supervisor from now on. Resolves with the first report that is known to be current. */
  attend(): Promise<void> {
    this.#attending ??= this.#keepAttending();
    if (!this.#status) return new Promise((resolve) => this.#waiting.push(resolve));
    this.#report(this.#status);
    return Promise.resolve();
  }

  async stop({ gracePeriodSeconds, signal }: StopOptions): Promise<void> {
    if (!this.exists) return;
    // No new supervisor could start, and one that is there takes its containers along.
    if (!this.#channel && this.#isDamaged()) return this.#link.kill(this.folder);
    if (!this.#status?.finished) {
      // The channel comes first, since it works on a full disk too, and again for one that was made meanwhile.
      const tell = (): void => this.#channel?.send({ type: "stop", gracePeriodSeconds });
      tell();
      const request: StopRequest = { version: 1, gracePeriodSeconds };
      await writeFileDurable(this.folder.stop, JSON.stringify(request));
      tell();
    }
    void this.attend();
    const waiting = childController(signal);
    void this.#attending?.then(() => waiting.abort());
    await sleep(gracePeriodSeconds * 1000 + patienceMs, waiting.signal);
    const overdue = !waiting.signal.aborted;
    waiting.abort();
    if (this.#status?.finished || !this.exists) return;
    if (overdue) this.#link.kill(this.folder);
    throw new Error("the pod's supervisor has not stopped");
  }

  async #keepAttending(): Promise<void> {
    const { signal } = this.#context;
    for (let failures = 0; !signal.aborted && !this.#hasFinished();) {
      const began = performance.now();
      const failure = await this.#follow().then(() => undefined, messageOf);
      if (signal.aborted || this.#hasFinished()) return;
      if (!this.exists) return this.#lose();
      failures = performance.now() - began > 60_000 ? 1 : failures + 1;
      // One loss is mended without a word, unless the supervisor has left a reason.
      const left = await readFile(this.folder.errors, "utf8").catch(() => "");
      const message = left.trim().slice(0, 1000) || (failures > 3 && (failure ?? "it ended"));
      if (message) this.#context.event(this.workload.uid, { type: "Warning", reason: "SupervisorFailed", message });
      await sleep(backoffMs({ initialMs: 50, maxMs: 10_000 }, failures), signal);
    }
  }

  /** The next `apply` makes the folder again, for a supervisor that restarts what its policy allows. */
  #lose(): void {
    this.lost = this.#status && containerFacts(this.#status);
    this.#attending = this.#status = this.#specText = undefined;
    for (const resolve of this.#waiting.splice(0)) resolve();
    this.#context.resync(this.workload.uid);
  }

  #isDamaged(): boolean {
    const text = readIfExists(this.folder.spec) ?? "{}";
    try {
      return typeof JSON.parse(text) !== "object";
    } catch {
      return true;
    }
  }

  #hasFinished(): boolean {
    try {
      const status = readVersioned<SupervisorStatus>(this.folder.status, 1);
      if (status?.finished) this.#report(status);
    } catch {
      // The supervisor deals with a file that it cannot read.
    }
    return this.#status?.finished ?? false;
  }

  async #follow(): Promise<void> {
    const { signal } = this.#context;
    const channel = new Channel(await this.#link.open(this.folder), {
      message: (message) => {
        if (message.type === "status") this.#report(message.status);
        if (message.type === "event") this.#context.event(this.workload.uid, message.event);
      },
    });
    channel.endWith(signal);
    channel.send({ type: "watch", version: formatVersion });
    this.#channel = channel;
    await channel.closed;
    this.#channel = undefined;
  }

  #report(status: SupervisorStatus): void {
    const before = this.#status && containerFacts(this.#status);
    this.#status = status;
    const containers = containerFacts(status);
    for (const [name, facts] of Object.entries(containers)) {
      const backsOff = facts.state.waiting?.reason === "CrashLoopBackOff";
      if (backsOff && !isDeepStrictEqual(facts, before?.[name])) this.#context.backsOff?.(this.workload.uid, name);
    }
    const podIPs = this.#awaitsVolumes ? undefined : [this.#context.hostIP];
    const facts: PodFacts = { containers, podIPs, failure: status.failure };
    this.#context.report(this.workload.uid, facts);
    for (const resolve of this.#waiting.splice(0)) resolve();
  }
}
