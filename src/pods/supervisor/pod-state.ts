import { isDeepStrictEqual } from "node:util";
import { Changes, inSeconds } from "../../async/changes.ts";
import { sleep } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import { readVersioned, refreshFolder, writeFileDurable } from "../../host/files.ts";
import type { Cause, PodEvent } from "../../sdk/provider.ts";
import type { PodFolder, StopRequest, SupervisorSpec, SupervisorStatus } from "../protocol/pod-folder.ts";
import { withSecrets } from "../protocol/secret-spec.ts";
import { withHostNames } from "./host-names.ts";

export interface Observer {
  status(status: SupervisorStatus): void;
  event(event: PodEvent): void;
}

const maxWaitingEvents = 32;

export function readSpec(folder: PodFolder): SupervisorSpec {
  const spec = readVersioned<SupervisorSpec>(folder.spec, 1);
  if (!spec) throw new Error(`${folder.spec} does not exist`);
  return withSecrets(spec);
}

function readStatus(folder: PodFolder, spec: SupervisorSpec): SupervisorStatus {
  const fresh: SupervisorStatus = {
    version: 1,
    startedAt: spec.startedAt ?? Date.now(),
    containers: {},
    finished: false,
  };
  try {
    const stored = readVersioned<SupervisorStatus>(folder.status, 1);
    if (stored) return stored;
    for (const [name, facts] of Object.entries(spec.resume ?? {})) {
      // What init containers prepared went with the lost workload, so they run again.
      if (spec.containers.find((container) => container.name === name)?.kind === "init") continue;
      fresh.containers[name] = { facts, live: facts.state.running && (facts.restartCount ?? 0) };
    }
  } catch (error) {
    // Nobody can tell any more what has run, so nothing may run again.
    fresh.failure = { reason: "StateDamaged", message: messageOf(error) };
  }
  return fresh;
}

/** What the pod should be and what it is, each kept in step with its file. */
export class PodState {
  readonly folder: PodFolder;
  readonly changes = new Changes();
  readonly status: SupervisorStatus;
  readonly #ending = new AbortController();
  readonly #left = new AbortController();
  readonly #readSpec: () => SupervisorSpec;
  readonly #observers = new Set<Observer>();
  readonly #waitingEvents: PodEvent[] = [];
  spec: SupervisorSpec;
  /** The last spec whose volumes were set up, but for those that are `missing`. */
  mounted: { spec: SupervisorSpec; missing: string[] } | undefined;
  /** When the grace period ends. Set once no container may start any more. */
  killAt: number | undefined;
  /** The supervisor is leaving a pod that another may take up again, as when its host shuts down. */
  suspended = false;
  #saving: Promise<void> | undefined;
  #dirty = false;
  #isAbandoned = false;
  /** What is on disk, unless the disk is full. */
  #published: SupervisorStatus | undefined;

  /** `complete` fills in the spec's JSON with what only this host knows. */
  constructor(
    folder: PodFolder,
    complete = (text: string): string => text,
    read = (): SupervisorSpec => readSpec(folder),
  ) {
    this.folder = folder;
    this.#readSpec = () => withHostNames(JSON.parse(complete(JSON.stringify(read()))) as SupervisorSpec);
    this.spec = this.#readSpec();
    this.status = readStatus(folder, this.spec);
    this.#readStopRequest();
  }

  /** A container of it has been started. */
  get hasBegun(): boolean {
    return Object.values(this.status.containers).some(({ facts }) => facts.containerID);
  }

  get isEnding(): boolean {
    return this.killAt !== undefined;
  }

  /** Aborts when the pod begins to end. */
  get ending(): AbortSignal {
    return this.#ending.signal;
  }

  /** Aborts when a process that goes on with other pods is done with this one. All that it holds is let go then. */
  get left(): AbortSignal {
    return this.#left.signal;
  }

  leave(): void {
    this.#left.abort();
  }

  /** Its folder was removed, so nobody could find it again, and nothing of it can be saved. */
  abandon(): void {
    this.#isAbandoned = true;
    this.stop(0);
  }

  /** A file that cannot be read leaves the last good one in force. */
  reload(): void {
    try {
      refreshFolder(this.folder.path);
      this.#readStopRequest();
      const spec = this.#readSpec();
      if (isDeepStrictEqual(spec, this.spec)) return;
      this.spec = spec;
    } catch {
      return;
    }
    this.changes.notify();
  }

  /** A later call can shorten the grace period, but not extend it. */
  stop(gracePeriodSeconds: number): void {
    this.suspended = false;
    this.#endWithin(gracePeriodSeconds);
  }

  /** Stops the pod, which has failed however its containers end. */
  fail(cause: Cause): void {
    this.status.failure ??= cause;
    void this.save();
    this.stop(this.spec.terminationGracePeriodSeconds);
  }

  suspend(gracePeriodSeconds: number): void {
    if (!this.isEnding) this.suspended = true;
    this.#endWithin(gracePeriodSeconds);
  }

  /** Call after each change of `status`. Resolves once it is on disk; a full disk is waited out. */
  save(): Promise<void> {
    this.#dirty = true;
    this.changes.notify();
    return (this.#saving ??= this.#flush());
  }

  /** Records the end, with the events that nobody has come for. */
  finish(): Promise<void> {
    this.status.finished = !this.suspended;
    if (this.status.finished) this.status.untoldEvents = this.#waitingEvents.splice(0);
    return this.save();
  }

  event(event: PodEvent): void {
    for (const observer of this.#observers) observer.event(event);
    if (this.#observers.size === 0 && this.#waitingEvents.push(event) > maxWaitingEvents) this.#waitingEvents.shift();
  }

  observe(observer: Observer): () => void {
    this.#observers.add(observer);
    observer.status(this.#published ?? this.status);
    for (const event of this.#waitingEvents.splice(0)) observer.event(event);
    return () => this.#observers.delete(observer);
  }

  #endWithin(seconds: number): void {
    this.killAt = Math.min(this.killAt ?? Infinity, inSeconds(seconds));
    this.#ending.abort();
    this.changes.notify();
  }

  #readStopRequest(): void {
    const request = readVersioned<StopRequest>(this.folder.stop, 1);
    if (request) this.stop(request.gracePeriodSeconds);
  }

  async #flush(): Promise<void> {
    // Changes of one turn of the event loop share a write.
    await new Promise(setImmediate);
    let warned = false;
    while (this.#dirty) {
      this.#dirty = false;
      this.status.revision = (this.status.revision ?? 0) + 1;
      const text = JSON.stringify(this.status);
      const failure = await writeFileDurable(this.folder.status, text).then(() => undefined, messageOf);
      this.#published = JSON.parse(text) as SupervisorStatus;
      for (const observer of this.#observers) observer.status(this.#published);
      if (failure === undefined || this.#isAbandoned) continue;
      if (!warned) this.event({ type: "Warning", reason: "FailedToSaveState", message: failure });
      warned = this.#dirty = true;
      await sleep(1000);
    }
    this.#saving = undefined;
  }
}
