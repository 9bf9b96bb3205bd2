import { constants } from "node:os";
import { join } from "node:path";
import { childController, untilAborted } from "../../../async/abort.ts";
import type { Changes } from "../../../async/changes.ts";
import { backoffMs, sleep, withDeadline } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import { shortHash } from "../../../data/hash.ts";
import { readTail } from "../../../host/files.ts";
import { identify, isAlive, signalProcess, type ProcessIdentity } from "../../../host/process-identity.ts";
import { Launcher } from "../launcher/launcher.ts";
import { AT_FDCWD, O_APPEND, O_CLOEXEC, O_CREAT, O_TRUNC, O_WRONLY, PR_SET_PDEATHSIG } from "../launcher/linux.ts";
import { ignoreSignals } from "./agent.ts";

/** Where a network's helper programs run. */
export interface HelperPlace {
  /** Their working directory, with their logs, sockets and settings. */
  folder: string;
  /** One that allows programs to run. */
  launchFolder: string;
  /** Hears of every change of a helper's state. */
  changes: Changes;
  /** With this they outlive this process, and the next one adopts them. */
  records?: { get(name: string): HelperRecord | undefined; set(name: string, record: HelperRecord): void };
}

export interface HelperRecord extends ProcessIdentity {
  /** Of the plan that it was started by. */
  fingerprint: string;
}

export interface HelperPlan {
  argv: [string, ...string[]];
  env?: string[];
  /** Whatever else it reads only when it starts. */
  settings?: unknown;
  /** Takes the launcher to where the program is to run. */
  prepare?(launcher: Launcher): Promise<void>;
  /** Resolves once it serves. It is tried again until then, also for a process that was adopted. */
  serves(pid: number, signal: AbortSignal): Promise<unknown>;
}

/** From `serves`, for a cause that waiting does not mend. */
export class HelperRefusedError extends Error {}

export const mostLogBytes = 2 ** 20;
const RLIMIT_FSIZE = 1;
const adoptedCheckMs = 200;
const tryMs = 30_000;
/** One that takes longer to serve is in trouble, and is still waited for. */
const patienceMs = 60_000;
const steadyMs = 10_000;

/** Keeps one program of the data path running. */
export class Helper {
  readonly name: string;
  /** Of its process, while that serves. */
  pid: number | undefined;
  /** Why it does not serve. One loss is mended without a word. */
  trouble: string | undefined;
  readonly #place: HelperPlace;
  #plan: { plan: HelperPlan; fingerprint: string; wanted: AbortController } | undefined;
  #keeping: Promise<void> = Promise.resolve();

  constructor(name: string, place: HelperPlace) {
    this.name = name;
    this.#place = place;
  }

  get log(): string {
    return join(this.#place.folder, `${this.name}.log`);
  }

  /** Restarts it if the plan differs from the one that it runs by. */
  run(plan: HelperPlan): void {
    const fingerprint = shortHash(JSON.stringify([plan.argv, plan.env, plan.settings]), 16);
    if (fingerprint === this.#plan?.fingerprint) return;
    void this.stop();
    const wanted = new AbortController();
    this.#plan = { plan, fingerprint, wanted };
    this.#keeping = this.#keeping.then(() => this.#keep(plan, fingerprint, wanted.signal));
  }

  /** Resolves once its process has gone. */
  stop(): Promise<void> {
    this.#plan?.wanted.abort();
    this.#plan = undefined;
    return this.#keeping;
  }

  async #keep(plan: HelperPlan, fingerprint: string, wanted: AbortSignal): Promise<void> {
    for (let failures = 0; !wanted.aborted; await sleep(backoffMs({ initialMs: 20, maxMs: 5000 }, failures), wanted)) {
      const began = performance.now();
      const failure = await this.#runOnce(plan, fingerprint, wanted).then(() => this.#lastWords(), messageOf);
      failures = performance.now() - began > steadyMs ? 1 : failures + 1;
      this.#show(undefined, failures > 2 && !wanted.aborted ? failure : undefined);
    }
  }

  async #runOnce(plan: HelperPlan, fingerprint: string, wanted: AbortSignal): Promise<void> {
    const recorded = this.#place.records?.get(this.name);
    if (recorded && recorded.fingerprint !== fingerprint) await endProcess(recorded);
    const { identity, exited } = recorded && isAlive(recorded) ? adopt(recorded) : await this.#start(plan, fingerprint);
    const alive = childController(wanted);
    void exited.then(() => alive.abort());
    for (let began = performance.now(), tries = 1; !alive.signal.aborted; tries++) {
      try {
        await withDeadline(tryMs, alive.signal, (signal) => plan.serves(identity.pid, signal));
        this.#show(identity.pid, undefined);
        await untilAborted(alive.signal);
      } catch (error) {
        if (error instanceof HelperRefusedError) this.#show(undefined, error.message);
        else if (performance.now() - began > patienceMs) this.#show(undefined, this.#lastWords(messageOf(error)));
        await sleep(Math.min(2 * tries, 500), alive.signal);
      }
    }
    await endProcess(identity);
  }

  async #start(
    plan: HelperPlan,
    fingerprint: string,
  ): Promise<{ identity: ProcessIdentity; exited: Promise<unknown> }> {
    const { folder, launchFolder, records } = this.#place;
    const launcher = await Launcher.start(launchFolder);
    try {
      const identity = identify(launcher.pid);
      if (!identity) throw new Error(`${this.name} was ended as it started`);
      // Until it has become the program it ends with this process, so none runs that is not recorded.
      records?.set(this.name, { ...identity, fingerprint });
      await ignoreSignals(launcher);
      await launcher.call("chdir", folder);
      const flags = O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC;
      const log = await launcher.call("openat", AT_FDCWD, this.log, flags, 0o600);
      for (const fd of [1, 2]) await launcher.call("dup3", log, fd);
      await launcher.attempt("prlimit64", 0, RLIMIT_FSIZE, [mostLogBytes, mostLogBytes]);
      await plan.prepare?.(launcher);
      if (!records) await launcher.call("prctl", PR_SET_PDEATHSIG, constants.signals.SIGKILL);
      const [error] = (await launcher.become([plan.argv[0]], plan.argv, plan.env ?? [])) ?? [];
      if (error) throw new Error(`cannot run ${plan.argv[0]}: ${error.message}`);
      return { identity, exited: launcher.exited };
    } finally {
      launcher.close();
    }
  }

  #lastWords(otherwise = "it ended"): string {
    const lines = readTail(this.log, 600).trim().split("\n");
    return `${this.name} does not serve: ${lines.slice(-2).join("; ") || otherwise}`;
  }

  #show(pid: number | undefined, trouble: string | undefined): void {
    [this.pid, this.trouble] = [pid, trouble];
    this.#place.changes.notify();
  }
}

function adopt(identity: ProcessIdentity): { identity: ProcessIdentity; exited: Promise<void> } {
  const follow = async (): Promise<void> => {
    while (isAlive(identity)) await sleep(adoptedCheckMs);
  };
  return { identity, exited: follow() };
}

export async function endProcess(identity: ProcessIdentity): Promise<void> {
  for (; isAlive(identity); await sleep(2)) signalProcess(identity.pid, "SIGKILL");
}
