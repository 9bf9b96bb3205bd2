import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { childController } from "../../async/abort.ts";
import { backoffMs, sleep } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { restartMessage, watchProbes, type Health, type ProbeKind } from "../../probes/prober.ts";
import type { Logger } from "../../telemetry/log.ts";
import type { BizEvent, BizInfo, BizStateRecord, InstallRequest, RunEnd } from "../protocol/wire.ts";
import { load } from "./load.ts";
import type { ModuleLog } from "./module-log.ts";
import { probeModule, type SharedPort } from "./module-probes.ts";
import { StartError, Thread, type Deadlines } from "./thread.ts";

export interface ModuleHost {
  folder: string;
  deadlines: Deadlines;
  shared: SharedPort;
  log: Logger;
  signal: AbortSignal;
  /** A module's state has changed without a command. */
  onChange(): void;
}

const backoff = { initialMs: 500, maxMs: 300_000 };
/** A run this long resets the back-off. */
const steadyMs = 600_000;
const mostRecords = 10;

export function pathOf({ bizName, webContextPath }: InstallRequest): string {
  return (webContextPath ?? `/${encodeURIComponent(bizName)}`).replace(/\/+$/, "") || "/";
}

/** One version of a module, from its download to its removal. */
export class Module {
  readonly request: InstallRequest;
  readonly path: string;
  readonly #host: ModuleHost;
  readonly #output: ModuleLog;
  readonly #life: AbortController;
  #records: BizStateRecord[] = [];
  #events: BizEvent[] = [];
  #health: Health = { started: false, ready: false };
  #lastEnd: RunEnd | undefined;
  #wasReady = false;
  #restartCount = 0;
  #folder: string | undefined;
  #thread: Thread | undefined;
  /** The end of an unhealthy run, or the start of the next. */
  #restarting: Promise<unknown> | undefined;

  constructor(request: InstallRequest, output: ModuleLog, host: ModuleHost) {
    this.request = request;
    this.path = pathOf(request);
    this.#output = output;
    this.#host = host;
    this.#life = childController(host.signal);
    this.#record("RESOLVED", "CREATED");
  }

  /** Set while it takes requests. */
  get thread(): Thread | undefined {
    return this.#thread;
  }

  get isReady(): boolean {
    return this.#thread !== undefined && this.#health.ready;
  }

  get info(): BizInfo {
    return {
      bizName: this.request.bizName,
      bizVersion: this.request.bizVersion,
      bizState: this.#records.at(-1)?.state ?? "RESOLVED",
      bizStateRecords: this.#records,
      restartCount: this.#restartCount,
      ...this.#health,
      lastEnd: this.#lastEnd,
      events: this.#events,
    };
  }

  /** `remove` must follow, also if it rejects. */
  async install(): Promise<void> {
    this.#folder = await mkdtemp(join(this.#host.folder, "module-"));
    const entry = await load(this.request, this.#folder, this.#life.signal);
    void this.#keepRunning(entry, await this.#start(entry));
  }

  /** It takes no request from the moment of the call. Never rejects. */
  async remove(): Promise<void> {
    const thread = this.#thread;
    this.#thread = undefined;
    this.#life.abort(new Error("it is being removed"));
    this.#record("DEACTIVATED", "KILLING");
    await this.#restarting;
    await (thread ?? this.#thread)?.stop(this.#host.deadlines);
    if (this.#folder === undefined) return;
    await removeTree(this.#folder).catch((error: unknown) =>
      this.#host.log.warn({ error }, "cannot remove a module's folder"),
    );
  }

  async #start(entry: string): Promise<Thread> {
    this.#life.signal.throwIfAborted();
    const thread = new Thread(this.request, this.path, entry, this.#output.newRun());
    await thread.started(this.#host.deadlines, this.#life.signal);
    const { startup, readiness } = this.request.probes ?? {};
    this.#health = { started: !startup, ready: !startup && !readiness };
    this.#thread = thread;
    this.#record("ACTIVATED", "STARTED");
    return thread;
  }

  async #keepRunning(entry: string, first: Thread): Promise<void> {
    const { signal } = this.#life;
    let run: Thread | RunEnd = first;
    for (let failures = 1; ; failures++) {
      const since = performance.now();
      const end: RunEnd = run instanceof Thread ? await this.#supervise(run) : run;
      if (signal.aborted) return;
      if (performance.now() - since > steadyMs) failures = 1;
      this.#thread = undefined;
      this.#lastEnd = end;
      // Meanwhile its pod may show the version before it, and so nothing of this.
      if (!this.#wasReady) this.#event("Warning", "Failed", `The module ended before it was ready: ${end.message}`);
      this.#record("BROKEN", "CRASHED", end.message);
      this.#host.log.warn({ module: this.request.bizName, cause: end.message }, "a module crashed");
      this.#host.onChange();
      await sleep(backoffMs(backoff, failures), signal);
      if (signal.aborted) return;
      this.#restartCount++;
      const restart = this.#start(entry).catch((error: unknown): RunEnd =>
        error instanceof StartError ? error.end : { exitCode: 1, reason: "Error", message: messageOf(error) },
      );
      this.#restarting = restart;
      run = await restart;
      if (run instanceof Thread) this.#host.onChange();
    }
  }

  /** Probes a run until it ends, and ends one that is unhealthy. */
  async #supervise(thread: Thread): Promise<RunEnd> {
    const { bizName, probes = {} } = this.request;
    const { deadlines, shared } = this.#host;
    const alive = childController(this.#life.signal);
    const unhealthy = new Promise<ProbeKind>((fail) => {
      void watchProbes({
        probes,
        run: (probe, options) => probeModule(probe, this.request, thread, shared, options),
        alive: alive.signal,
        report: (health) => {
          this.#wasReady ||= health.ready;
          if (health.started === this.#health.started && health.ready === this.#health.ready) return;
          this.#health = health;
          this.#host.onChange();
        },
        fail,
        warn: (reason, message) => this.#event("Warning", reason, message),
      });
    });
    const outcome = await Promise.race([thread.ended, unhealthy]);
    alive.abort();
    if (typeof outcome !== "string") return outcome;
    this.#thread = undefined;
    this.#health = { ...this.#health, ready: false };
    this.#event("Normal", "Killing", restartMessage(bizName, outcome));
    return (this.#restarting = thread.kill(deadlines, `the module failed its ${outcome} probe`));
  }

  #event(type: BizEvent["type"], reason: string, message: string): void {
    const time = Math.max(Date.now(), (this.#events.at(-1)?.time ?? 0) + 1);
    this.#events = [...this.#events, { time, type, reason, message: message.slice(0, 1024) }].slice(-mostRecords);
    this.#host.onChange();
  }

  /** Times only grow, so that the newest record is plain also within a millisecond. */
  #record(state: string, reason: string, message?: string): void {
    const changeTime = Math.max(Date.now(), (this.#records.at(-1)?.changeTime ?? 0) + 1);
    this.#records = [...this.#records, { changeTime, state, reason, message }].slice(-mostRecords);
  }
}
