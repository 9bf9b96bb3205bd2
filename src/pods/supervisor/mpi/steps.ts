/** The steps that the supervisor of an MPI pod asks srun for. They get their hosts, tasks and GPUs from the job. */

import { signalProcess } from "../../../host/process-identity.ts";
import type { MpiType } from "../../protocol/pod-folder.ts";
import { startSrun } from "../job/srun.ts";
import { StartError } from "../runtime.ts";
import { linkVariable, type LinkAddress } from "./link.ts";

export const rankFlags = { rank: "--rank", sweep: "--sweep-ranks" } as const;

const mostWords = 2000;

export interface Step {
  /** Leads srun's process group. */
  pid: number;
  exited: Promise<number>;
  /** The end of what srun and its tasks have said. */
  words(): string;
  /** Has srun kill its tasks. */
  cancel(): void;
}

function startStep(srun: string, options: string[], taskArguments: string[], variables: object = {}): Step {
  const command = [process.execPath, ...process.execArgv, process.argv[1] ?? "", ...taskArguments];
  const args = ["--export=ALL", "--input=none", "--quiet", ...options, ...command];
  const { pid, errors, exited } = startSrun(srun, args, { ...process.env, ...variables });
  let [words, isOver] = ["", false];
  errors.on("data", (chunk: Buffer) => (words = (words + chunk.toString()).slice(-mostWords)));
  return {
    pid,
    exited: exited.finally(() => (isOver = true)),
    words: () => words.trim().replaceAll(/\s*\n\s*/g, "; "),
    cancel(): void {
      if (!isOver) signalProcess(-pid, "SIGTERM");
    },
  };
}

export interface Wiring {
  type: MpiType;
  /** Where PMIx tells MPI to keep its session's files. Default: the site's `TmpFS`. */
  sessions: string | undefined;
}

export function startRanks(srun: string, folder: string, { type, sessions }: Wiring, link: LinkAddress): Step {
  // From Slurm 22.05 on, a step does not inherit this one.
  const cpus = process.env.SLURM_CPUS_PER_TASK;
  const options = [
    "--job-name=ranks",
    `--mpi=${type}`,
    // A task outlasts its container until all have ended, so these two concern only a task that itself fails.
    "--kill-on-bad-exit=1",
    "--wait=0",
    ...(cpus ? [`--cpus-per-task=${cpus}`] : []),
  ];
  const variables = { [linkVariable]: JSON.stringify(link), SLURM_PMIX_TMPDIR: sessions };
  return startStep(srun, options, [folder, rankFlags.rank], variables);
}

/** Removes, on each host, the files of ranks that were killed. */
export function startSweep(srun: string, folder: string): Step {
  const hosts = process.env.SLURM_JOB_NUM_NODES ?? "1";
  const options = `--job-name=sweep --mpi=none --overlap --nodes=${hosts} --ntasks=${hosts} --ntasks-per-node=1`;
  return startStep(srun, options.split(" "), [folder, rankFlags.sweep]);
}

/** For a step that has ended before any container started. Only a missing plugin is sure to be missing again. */
export function whyNoRanks(type: MpiType, words: string, code: number): Error {
  if (!/invalid MPI type|cannot (find|create).* (mpi\/|mpi plugin)|can not load PMIx/i.test(words))
    return new Error(`srun started no ranks: ${words || `it exited with ${code}`}`);
  const advice = `choose a type that "srun --mpi=list" shows and the image's MPI speaks, or ask the site for this one`;
  return new StartError(`Slurm on this host has no working MPI plugin ${type}: ${advice}. It said: ${words}`);
}
