import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import type { BizInfo, BizStateRecord, InstallRequest } from "../arklet/wire.ts";
import { removeTree } from "../host/remove-tree.ts";
import { childController } from "../kube/abort.ts";
import { messageOf, type Logger } from "../kube/log.ts";
import { backoffMs, sleep } from "../kube/time.ts";
import { load } from "./load.ts";
import type { ModuleLog } from "./module-log.ts";
import { Thread, type Deadlines } from "./thread.ts";

export interface ModuleHost {
  folder: string;
  deadlines: Deadlines;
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
  #restartCount = 0;
  #folder: string | undefined;
  #thread: Thread | undefined;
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

  get info(): BizInfo {
    return {
      bizName: this.request.bizName,
      bizVersion: this.request.bizVersion,
      bizState: this.#records.at(-1)?.state ?? "RESOLVED",
      bizStateRecords: this.#records,
      restartCount: this.#restartCount,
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
    const thread = new Thread(this.request, this.path, entry, this.#output);
    await thread.started(this.#host.deadlines, this.#life.signal);
    this.#thread = thread;
    this.#record("ACTIVATED", "STARTED");
    return thread;
  }

  async #keepRunning(entry: string, first: Thread): Promise<void> {
    const { signal } = this.#life;
    let run: Thread | string = first;
    for (let failures = 1; ; failures++) {
      const since = performance.now();
      const cause = typeof run === "string" ? run : await run.ended;
      if (signal.aborted) return;
      if (performance.now() - since > steadyMs) failures = 1;
      this.#thread = undefined;
      this.#record("BROKEN", "CRASHED", cause);
      this.#host.log.warn({ module: this.request.bizName, cause }, "a module crashed");
      this.#host.onChange();
      await sleep(backoffMs(backoff, failures), signal);
      if (signal.aborted) return;
      this.#restartCount++;
      const restart = this.#start(entry).catch(messageOf);
      this.#restarting = restart;
      run = await restart;
      if (typeof run !== "string") this.#host.onChange();
    }
  }

  /** Times only grow, so that the newest record is plain also within a millisecond. */
  #record(state: string, reason: string, message?: string): void {
    const changeTime = Math.max(Date.now(), (this.#records.at(-1)?.changeTime ?? 0) + 1);
    this.#records = [...this.#records, { changeTime, state, reason, message }].slice(-mostRecords);
  }
}
