import { sleep } from "../../../async/time.ts";
import type { Job } from "./job.ts";
import { stopBeforeJobEnds } from "./notices.ts";
import { handleSlurmSignals } from "./signals.ts";

/** How long a job waits for its idle step to end, which Slurm would otherwise record as cancelled. */
const stepMs = 2000;

/** Passes Slurm's signals and notices on to the job's pods while `work` runs them. What that gives is the exit code. */
export async function attendJob(job: Job, work: () => Promise<number | undefined>): Promise<void> {
  handleSlurmSignals(job);
  const noticed = stopBeforeJobEnds(job);
  process.exitCode = await work();
  job.close();
  await Promise.race([noticed, sleep(stepMs)]);
}
