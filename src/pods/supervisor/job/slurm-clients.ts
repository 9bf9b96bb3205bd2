/** What a job learns from Slurm about itself, with Slurm's own programs, so that it needs no farlet. */

import { execFile, spawn } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { isExecutable } from "../../../host/programs.ts";
import { jobVariables } from "../../protocol/job.ts";
import { parseSlurmTime } from "../../protocol/slurm-time.ts";

/** In seconds. Both are Infinity without a limit. */
export interface JobTimes {
  limit: number;
  left: number;
  /** Slurm has chosen the job for preemption, and its GraceTime runs. */
  preempted: boolean;
  /** Since the epoch, unless Slurm shows none. */
  endTime?: number;
}

const deadlineMs = 60_000;
/** Slurm's times are whole seconds, and squeue took a while. */
const slackSeconds = 3;
const fields = ["TimeLimit", "TimeLeft", "TimeUsed", "StartTime", "EndTime", "PreemptTime"];
/** A step would ask again for what the job did, such as GPUs, and be refused. Only the way to Slurm and the job stays. */
const actsAsOption = /^(SQUEUE_|SRUN_|SLURM_(?!CONF|JWT$|SACK_|JOB_ID$))/;

/** `now` and the output's dates are seconds since the epoch. */
export function parseStanding(output: string, now: number): JobTimes | undefined {
  const [limitText = "", leftText = "", usedText = "", startTime, endTime, preemptTime] = output.trim().split(/\s+/);
  // Time that is overdrawn shows as INVALID.
  const [limit, left] = [parseSlurmTime(limitText), leftText === "INVALID" ? 0 : parseSlurmTime(leftText)];
  if (limit === undefined || left === undefined) return undefined;
  // A job that was suspended for another keeps its PreemptTime and runs on. Only GraceTime brings the end forward.
  const isCutShort = Number(endTime) - now < left - slackSeconds;
  // Slurm shows no end for a job without a limit.
  const wasSuspended = now - Number(startTime) > (parseSlurmTime(usedText) ?? 0) + slackSeconds;
  const preempted = Number(preemptTime) > 0 && (limit === Infinity ? !wasSuspended : isCutShort);
  return { limit, left, preempted, endTime: Number(endTime) || undefined };
}

export class SlurmClients {
  readonly jobId = process.env[jobVariables.id] ?? "";
  readonly #binDir: string;
  readonly #env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !actsAsOption.test(name)));

  /** A host that has no such program in `binDir` looks on its PATH. */
  constructor(binDir = "/usr/bin") {
    this.#binDir = binDir;
  }

  /** Undefined if Slurm cannot be asked. */
  standing(): Promise<JobTimes | undefined> {
    const args = ["--noheader", `--jobs=${this.jobId}`, `--Format=${fields.map((name) => `${name}:30`).join(",")}`];
    return promisify(execFile)(this.path("squeue"), args, {
      env: { ...this.#env, SLURM_TIME_FORMAT: "%s" },
      cwd: "/",
      timeout: deadlineMs,
    }).then(
      ({ stdout }) => parseStanding(stdout, Date.now() / 1000),
      () => undefined,
    );
  }

  /** Runs a step that does nothing. Resolves when Slurm has signalled it, or `signal` has aborted, or it cannot run. */
  idleStep(signal: AbortSignal): Promise<void> {
    const options = "--overlap --nodes=1 --ntasks=1 --mpi=none --gres=none --job-name=notice --chdir=/ --quiet";
    const args = [...options.split(" "), "/bin/sh", "-c", "trap 'exit 0' TERM; trap '' USR1 USR2; read -r _; exit 0"];
    const srun = spawn(this.path("srun"), args, { env: this.#env, cwd: "/", stdio: ["pipe", "ignore", "ignore"] });
    const release = (): void => void srun.stdin.end();
    srun.stdin.on("error", () => {});
    signal.addEventListener("abort", release);
    return new Promise<void>((resolve) => {
      srun.once("exit", () => resolve()).once("error", () => resolve());
    }).finally(() => signal.removeEventListener("abort", release));
  }

  path(name: string): string {
    return [join(this.#binDir, name)].find(isExecutable) ?? name;
  }
}
