import { join } from "node:path";
import { sleep } from "../async/time.ts";
import { messageOf } from "../data/errors.ts";
import { spawnGuarded, type GuardedProcess } from "../host/guarded-process.ts";
import { signalProcess } from "../host/process-identity.ts";
import { LogFile } from "./log-file.ts";
import { waitFor, type Verdict } from "./wait.ts";

const readyWithinMs = 150_000;

/** A daemon ended because something bound its port between our look and its start. */
export class PortTakenError extends Error {
  override readonly name = "PortTakenError";
}

export interface DaemonSpec {
  name: string;
  command: string[];
  /** It runs there, and has its log in `logs`. */
  folder: string;
  env: NodeJS.ProcessEnv;
  /** How long it may take to save its state. */
  graceMs: number;
  isReady(signal: AbortSignal): Promise<Verdict<true>>;
}

/** One run of a server of the control plane, or of Slurm. */
export class Daemon {
  readonly #spec: DaemonSpec;
  readonly #log: LogFile;
  readonly #process: GuardedProcess;
  readonly #closed: Promise<void>;
  readonly #over = new AbortController();
  #stopping = false;

  /** `onDeath` is called if the daemon ends without having been stopped. */
  constructor(spec: DaemonSpec, onDeath: (error: Error) => void) {
    this.#spec = spec;
    this.#log = new LogFile(join(spec.folder, "logs", `${spec.name}.log`));
    const [program = "", ...args] = spec.command;
    this.#process = spawnGuarded(program, args, { env: spec.env, output: this.#log.fd, cwd: spec.folder });
    this.#closed = this.#process.ended.then(({ how }) => {
      const error = this.#error(`ended with ${how}`);
      this.#log.close();
      this.#over.abort(error);
      if (!this.#stopping) onDeath(error);
    });
  }

  get pid(): number | undefined {
    return this.hasEnded ? undefined : this.#process.pid;
  }

  get hasEnded(): boolean {
    return this.#over.signal.aborted;
  }

  async ready(signal: AbortSignal): Promise<void> {
    try {
      await waitFor(readyWithinMs, signal, async () =>
        this.hasEnded ? { failed: "ended" } : this.#spec.isReady(signal),
      );
    } catch (error) {
      signal.throwIfAborted();
      this.#over.signal.throwIfAborted();
      throw this.#error(`is not ready (${messageOf(error)})`);
    }
  }

  async stop(): Promise<void> {
    this.#stopping = true;
    const { pid } = this;
    if (pid !== undefined && this.#spec.graceMs > 0) {
      // Not the whole group: slurmctld needs its helper until it has saved its state.
      signalProcess(pid, "SIGTERM");
      await sleep(this.#spec.graceMs, this.#over.signal);
    }
    this.#process.kill("SIGKILL");
    await this.#closed;
  }

  #error(what: string): Error {
    const tail = this.#log.tail(10);
    const message = `${this.#spec.name} ${what}. The end of ${this.#log.path}:\n${tail}`;
    return /address already in use/i.test(tail) ? new PortTakenError(message) : new Error(message);
  }
}
