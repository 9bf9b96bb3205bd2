import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll } from "vitest";
import { startSlurm, type SlurmOptions } from "../../src/testing.ts";

export type TestSlurm = Awaited<ReturnType<typeof ownSlurm>>;

/** Adds the partition `urgent` on all hosts, whose jobs cancel those of the others after their `GraceTime`, if any. */
export function withPreemption({
  partitions = [{ name: "main" }],
  settings = [],
  ...rest
}: SlurmOptions = {}): SlurmOptions {
  return {
    ...rest,
    partitions: [...partitions, { name: "urgent", settings: "PriorityTier=10" }],
    settings: ["PreemptType=preempt/partition_prio", "PreemptMode=CANCEL", ...settings],
  };
}

/** A private Slurm, which the caller stops. */
export async function ownSlurm(options: SlurmOptions = {}) {
  const slurm = await startSlurm(options);
  void slurm.failure.then((error) => console.error(`The private Slurm failed: ${error.message}`));

  /** Gives the trimmed output, and throws Slurm's words on a failure. The environment is empty. */
  async function run(program: string, ...args: string[]) {
    const settings = { env: {}, cwd: slurm.dir, timeout: 120_000 };
    return (await promisify(execFile)(join(slurm.binDir, program), args, settings)).stdout.trim();
  }

  /** Gives the job's id. Its output goes to `outputOf(id)`. */
  const submit = (script: string, ...flags: string[]) =>
    run("sbatch", "--parsable", "--export=ALL,PATH=/usr/bin:/bin:/usr/sbin", ...flags, `--wrap=${script}`);
  const outputOf = (id: string) => join(slurm.dir, `slurm-${id}.out`);
  const stateOf = (id: string) => run("squeue", "--noheader", "--states=all", `--jobs=${id}`, "--format=%T");

  /** Needs `withPreemption`. Claims the host of a running job for a moment, which preempts every job there. */
  async function preempt(id: string) {
    const host = await run("squeue", "--noheader", `--jobs=${id}`, "--states=RUNNING", "--format=%N");
    if (host === "") throw new Error(`job ${id} is not running`);
    return submit("true", "--partition=urgent", `--nodelist=${host}`, "--exclusive", "--mem=1", "--output=/dev/null");
  }
  return { ...slurm, run, submit, outputOf, stateOf, preempt };
}

/** One private Slurm for a file or a `describe`. The object is filled before the first test and later hooks. */
export function useSlurm(options: SlurmOptions = {}) {
  const slurm = {} as TestSlurm;
  beforeAll(async () => void Object.assign(slurm, await ownSlurm(options)));
  afterAll(() => slurm.stop?.());
  return slurm;
}
