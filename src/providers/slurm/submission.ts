import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, rmSync } from "node:fs";
import { join } from "node:path";
import {
  identify,
  isAlive,
  type ProcessIdentity,
  readIfExists,
  readVersioned,
  signalProcess,
  writeFileDurable,
} from "../../exports/host.ts";
import { PodRefusedError, WaitingError } from "../../exports/sdk.ts";
import { wordsOf, type Commands } from "./commands.ts";

/** `submission.json`: sbatch was started, or was about to be. */
interface Intent {
  version: 1;
  sbatch: ProcessIdentity | undefined;
  /** In milliseconds. */
  at: number;
}

/** sbatch does not start until its process is on record. If we die before that, it never does. */
const gate = 'read -r _ && exec "$@" </dev/null';
const deadlineMs = 90_000;

/** Slurm said no, and may say yes later. */
const passing =
  /Submit\w*(Limit|Per[A-Z])|configuration source|temporarily|try again|standby|partition not available|not available now|node not available|nodes are busy/i;
/** The request may have arrived although no answer did. */
const unanswered =
  /unable to contact|socket|message (send|receive)|unexpected message|timed out|zero bytes|connection (reset|refused)|communication|authentication|munge/i;

/** Whether a pod's job was submitted. sbatch writes its answer to the pod's folder itself, so that outlives farlet. */
export class Submission {
  id: string | undefined;
  readonly #folder: string;
  #intent: Intent | undefined;

  constructor(folder: string) {
    this.#folder = folder;
    try {
      this.#intent = readVersioned<Intent>(this.#file("submission.json"), 1);
    } catch {
      this.#intent = { version: 1, sbatch: undefined, at: 0 };
    }
    this.look();
  }

  /** There is a job, or there may be. */
  get wasTried(): boolean {
    return this.#intent !== undefined || this.id !== undefined;
  }

  /** Reads sbatch's answer, and tells whether one may still come. */
  look(): boolean {
    if (!this.#intent || this.id) return false;
    const { sbatch, at } = this.#intent;
    const running = sbatch !== undefined && isAlive(sbatch);
    if (running && Date.now() - at > deadlineMs) signalProcess(-sbatch.pid, "SIGKILL");
    this.id = /^(?:Submitted batch job )?(\d+)(;\S+)?\r?\n/m.exec(readIfExists(this.#file("sbatch.out")) ?? "")?.[1];
    return running && !this.id;
  }

  /** The job was found although sbatch did not name it. */
  async adopt(id: string): Promise<void> {
    this.id = id;
    await writeFileDurable(this.#file("sbatch.out"), `${id}\n`);
  }

  /** No job of this attempt has run the pod, or will. */
  withdraw(): void {
    this.id = undefined;
    rmSync(this.#file("submission.json"), { force: true });
    this.#intent = undefined;
  }

  /** Resolves with `id` set. After a throw, `wasTried` tells whether there may be a job all the same. */
  async submit({ paths, env }: Commands, args: readonly string[]): Promise<void> {
    const outputs = ["sbatch.out", "sbatch.err"].map((name) => openSync(this.#file(name), "w", 0o600));
    const options = { env, cwd: this.#folder, detached: true, stdio: ["pipe" as const, ...outputs] };
    const child = spawn("/bin/sh", ["-c", gate, "sh", paths.sbatch, ...args], options);
    for (const fd of outputs) closeSync(fd);
    child.stdin?.on("error", () => {});
    await once(child, "spawn");
    const exited = once(child, "exit");
    const pid = child.pid as number;
    const deadline = setTimeout(() => signalProcess(-pid, "SIGKILL"), deadlineMs);
    try {
      const intent: Intent = { version: 1, sbatch: identify(pid), at: Date.now() };
      await writeFileDurable(this.#file("submission.json"), JSON.stringify(intent));
      this.#intent = intent;
      child.stdin?.write("\n");
    } finally {
      child.stdin?.end();
      await exited;
      clearTimeout(deadline);
    }
    this.look();
    if (this.id) return;

    const words = wordsOf(readIfExists(this.#file("sbatch.err")) ?? "");
    if (!child.exitCode || words === "" || unanswered.test(words)) {
      throw new WaitingError(`Slurm did not confirm the job: ${words || "sbatch gave no answer"}`, "SlurmUnreachable");
    }
    this.withdraw();
    if (passing.test(words)) throw new WaitingError(`Slurm does not take the job now: ${words}`, "SlurmBusy");
    throw new PodRefusedError(`Slurm refused the job: ${words}`, "SlurmRefused");
  }

  #file(name: string): string {
    return join(this.#folder, name);
  }
}
