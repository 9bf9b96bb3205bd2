import { statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { childController } from "../../async/abort.ts";
import { Changes, inSeconds } from "../../async/changes.ts";
import { backoffMs, sleep } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import { parseJson } from "../../data/parse-json.ts";
import { readIfExists, readVersioned } from "../../host/files.ts";
import type { PodFolder, SupervisorSpec, SupervisorStatus } from "../../pods/protocol/pod-folder.ts";
import type { PodEvent, PodFacts, ProviderContext, Workload } from "../../sdk/provider.ts";
import type { SiteOperations } from "../site-operations.ts";
import type { SupervisorLink } from "./local-link.ts";
import { backingOff, containerFacts } from "./status-facts.ts";
import { SupervisorClient } from "./supervisor-client.ts";

export interface PodHooks extends Pick<
  ProviderContext,
  "report" | "resync" | "event" | "signal" | "hostIP" | "requireStateDir"
> {
  site: SiteOperations;
  /** A container has begun to wait for its restart. */
  backsOff(this: void, uid: string, container: string): void;
  /** A pod on the host's network calls the API server by way of farlet. */
  apiCallWaits(this: void, uid: string): void;
}

/** How long after the grace period a supervisor that has not finished is replaced. */
const patienceSeconds = 30;
const awayCheckMs = 500;

/** farlet's side of one supervisor: it writes what the pod should be, keeps a supervisor alive, and passes on its facts. */
export class SupervisedPod {
  readonly workload: Workload;
  readonly folder: PodFolder;
  /** The last facts of a workload whose folder has vanished. */
  lost: PodFacts["containers"] | undefined;
  readonly #link: SupervisorLink;
  readonly #context: PodHooks;
  readonly #client: SupervisorClient;
  readonly #following: AbortController;
  readonly #changes = new Changes();
  #hasLeft = false;
  #stopIsUnwritten = false;
  #awaitsVolumes = false;
  /** Of its own, if it has one. */
  #address: string | undefined;
  #status: SupervisorStatus | undefined;
  #attending: Promise<void> | undefined;
  #waiting: (() => void)[] = [];

  constructor(workload: Workload, folder: PodFolder, link: SupervisorLink, context: PodHooks, address?: string) {
    this.#address = address;
    this.workload = workload;
    this.folder = folder;
    this.#client = new SupervisorClient(context.site, folder);
    this.#link = link;
    this.#context = context;
    this.#following = childController(context.signal);
  }

  /** Whether a supervisor may ever have been started. Neither a failed look-up nor an absent mount says no. */
  get exists(): boolean {
    const isThere = (): boolean => statSync(this.folder.spec, { throwIfNoEntry: false }) !== undefined;
    try {
      if (isThere()) return true;
      this.#context.requireStateDir();
      // The mount may have come back in between.
      return isThere();
    } catch {
      return true;
    }
  }

  async apply(spec: SupervisorSpec): Promise<void> {
    this.#address = spec.network?.address;
    this.#awaitsVolumes = spec.awaitsVolumes ?? false;
    await this.#client.apply(spec);
    this.attend();
  }

  /** Follows the supervisor from now on, and reports what is known. */
  attend(): void {
    this.#attending ??= this.#keepAttending();
    if (this.#status) this.#report(this.#status);
  }

  /** Resolves with the first report that is known to be current, or when the folder has vanished. */
  async heard(): Promise<void> {
    if (this.#attending && !this.#status) await new Promise<void>((resolve) => this.#waiting.push(resolve));
  }

  /** The events of a pod that finished while farlet was down, once. */
  takeUntoldEvents(): PodEvent[] {
    return this.#status?.untoldEvents?.splice(0) ?? [];
  }

  async stop(gracePeriodSeconds: number, signal: AbortSignal): Promise<void> {
    if (!this.exists) return;
    // No new supervisor could start, and one that is there takes its containers along.
    if (!this.#client.isWatching && this.#isDamaged()) return this.#link.kill(this.folder);
    if (!this.#status?.finished) this.#stopIsUnwritten = !(await this.#client.requestStop(gracePeriodSeconds));
    this.attend();
    // A supervisor that cannot write down the end stays, and has told of it all the same.
    const isOver = (): unknown => this.#status?.finished || this.#hasLeft || !this.#attending;
    const killAt = inSeconds(gracePeriodSeconds + patienceSeconds);
    await this.#changes.until(isOver, () => killAt, signal);
    if (this.#status?.finished || this.#hasLeft || !this.exists) return;
    if (performance.now() >= killAt) this.#link.kill(this.folder);
    throw new Error("the pod's supervisor has not stopped");
  }

  /** No supervisor is followed or started any more. */
  leave(): void {
    this.#hasLeft = true;
    this.#following.abort();
    this.#changes.notify();
  }

  #isAway(): boolean {
    try {
      this.#context.requireStateDir();
      return false;
    } catch {
      return true;
    }
  }

  async #keepAttending(): Promise<void> {
    const { signal } = this.#following;
    for (let failures = 0; !signal.aborted && !this.#hasFinished();) {
      if (this.#isAway()) {
        await sleep(awayCheckMs, signal);
        continue;
      }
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
    this.#attending = this.#status = undefined;
    this.#client.forget();
    this.#changes.notify();
    for (const resolve of this.#waiting.splice(0)) resolve();
    this.#context.resync(this.workload.uid);
  }

  #isDamaged(): boolean {
    return typeof parseJson(readIfExists(this.folder.spec) ?? "{}") !== "object";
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
    // On a full disk no supervisor could start, and without one nothing runs.
    if (this.#stopIsUnwritten && !this.#link.isSupervised(this.folder)) return this.leave();
    const observer = {
      status: (status: SupervisorStatus) => this.#report(status),
      event: (event: PodEvent) => this.#context.event(this.workload.uid, event),
      apiCallWaits: () => this.#context.apiCallWaits(this.workload.uid),
    };
    await this.#client.watch(await this.#link.open(this.folder), observer, this.#following.signal);
  }

  #report(status: SupervisorStatus): void {
    for (const name of backingOff(this.#status, status)) this.#context.backsOff(this.workload.uid, name);
    this.#status = status;
    const containers = containerFacts(status);
    const podIPs = this.#awaitsVolumes ? undefined : [this.#address ?? this.#context.hostIP];
    const facts: PodFacts = { containers, podIPs, failure: status.failure, disruption: status.disruption };
    this.#context.report(this.workload.uid, facts);
    this.#changes.notify();
    for (const resolve of this.#waiting.splice(0)) resolve();
  }
}
