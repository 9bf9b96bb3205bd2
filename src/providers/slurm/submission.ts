import { type Site, SiteError, submissionFiles } from "../../exports/pods.ts";
import { PodRefusedError, WaitingError } from "../../exports/sdk.ts";
import { wordsOf } from "./commands.ts";
import { meaningOf } from "./refusals.ts";

function jobIdIn(stdout: string): string | undefined {
  return /^(?:Submitted batch job )?(\d+)(;\S+)?\r?\n/m.exec(stdout)?.[1];
}

/** Whether a job was submitted. Its folder has the record, which outlives farlet. */
export class Submission {
  id: string | undefined;
  /** There is a job, or there may be. */
  wasTried = false;
  /** Rises with each submission and each withdrawal. */
  attempt = 0;
  readonly #site: Site;
  readonly #folder: string;
  #isSubmitting = false;
  /** The last change of the files, which the next must not overtake. Never rejects. */
  #written: Promise<unknown> = Promise.resolve();

  constructor(site: Site, folder: string) {
    this.#site = site;
    this.#folder = folder;
  }

  static async open(site: Site, folder: string): Promise<Submission> {
    const submission = new Submission(site, folder);
    const found = await site.readSubmission(folder);
    submission.wasTried = found !== undefined;
    submission.id = found && jobIdIn(found.stdout);
    return submission;
  }

  /** Whether sbatch may still answer. Takes the answer of one that this farlet did not hear. */
  async isRunning(): Promise<boolean> {
    if (this.#isSubmitting) return true;
    if (!this.wasTried || this.id) return false;
    const { attempt } = this;
    const { isRunning = false, stdout = "" } = (await this.#site.readSubmission(this.#folder)) ?? {};
    if (attempt === this.attempt) this.id = jobIdIn(stdout);
    return isRunning && !this.id;
  }

  /** The job was found although sbatch did not name it. */
  adopt(id: string): void {
    this.id = id;
    this.#write(() => this.#site.writeFileDurable(submissionFiles(this.#folder).stdout, `${id}\n`));
  }

  /** No job of this attempt has run anything, or will. If the record stays, the next farlet finds that out again. */
  withdraw(): void {
    this.attempt++;
    this.id = undefined;
    this.wasTried = false;
    this.#write(() => this.#site.removeFile(submissionFiles(this.#folder).record));
  }

  /** Resolves with `id` set. After a throw, `wasTried` tells whether there may be a job all the same. */
  async submit(program: string, args: readonly string[], signal: AbortSignal): Promise<void> {
    await this.#written;
    signal.throwIfAborted();
    this.attempt++;
    this.wasTried = this.#isSubmitting = true;
    const { exitCode, stdout, stderr } = await this.#site
      .sbatch(this.#folder, program, args)
      .catch((error: unknown) => {
        this.#isSubmitting = false;
        // A site that has not answered may have started sbatch, or may yet.
        this.wasTried = error instanceof SiteError;
        throw error;
      });
    this.#isSubmitting = false;
    this.id = jobIdIn(stdout);
    if (this.id) return;

    const [words, meaning] = [wordsOf(stderr), meaningOf(stderr)];
    if (!exitCode || words === "" || meaning === "unanswered") {
      throw new WaitingError(`Slurm did not confirm the job: ${words || "sbatch gave no answer"}`, "SlurmUnreachable");
    }
    this.withdraw();
    await this.#written;
    if (meaning === "passing") throw new WaitingError(`Slurm does not take the job now: ${words}`, "SlurmBusy");
    throw new PodRefusedError(`Slurm refused the job: ${words}`, "SlurmRefused");
  }

  #write(change: () => Promise<void>): void {
    this.#written = this.#written.then(change).catch(() => {});
  }
}
