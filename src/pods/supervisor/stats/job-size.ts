/** What Slurm has given this job, as the variables of its script say. Asking Slurm would take a process. */

import { readFileSync } from "node:fs";
import { ignoringErrors } from "../../../data/errors.ts";
import { readStat } from "../../../host/process-identity.ts";
import type { JobUsage } from "../../protocol/job-usage.ts";

const msPerTick = 10;

/** For a text such as `72(x2),36`. */
function countCpus(text = ""): number {
  const runs = [...text.matchAll(/(\d+)(?:\(x(\d+)\))?/g)];
  return runs.reduce((sum, [, cpus, hosts = 1]) => sum + Number(cpus) * Number(hosts), 0);
}

/** For a text such as `2` or `a100:2,h100:1`. */
function countGpus(text = ""): number {
  return text.split(",").reduce((sum, part) => sum + (Number(part.split(":").at(-1)) || 0), 0);
}

/** Slurm names only the first host's GPUs. The others have as many, unless the job has asked for a total. */
export function jobSize(env: NodeJS.ProcessEnv): Pick<JobUsage, "milliCpu" | "gpus"> {
  const hosts = Number(env.SLURM_JOB_NUM_NODES) || 1;
  const here = countGpus(env.SLURM_GPUS_ON_NODE);
  const total = countGpus(env.SLURM_GPUS) || countGpus(env.SLURM_GPUS_PER_TASK) * (Number(env.SLURM_NTASKS) || hosts);
  return {
    milliCpu: countCpus(env.SLURM_JOB_CPUS_PER_NODE) * 1000,
    gpus: hosts > 1 && total > 0 ? Math.max(total, here) : here * hosts || total,
  };
}

/** Slurm tells it from 23.02 on. Otherwise it is the start of this process, which was the job's script and ran the prologue. */
export function jobStart(env: NodeJS.ProcessEnv): number {
  const uptimeMs = Number.parseFloat(ignoringErrors(() => readFileSync("/proc/uptime", "latin1")) ?? "") * 1000;
  const ageMs = uptimeMs - Number(readStat(process.pid)?.[19]) * msPerTick;
  const ofScript = Math.round(Date.now() - (ageMs > 0 ? ageMs : performance.now()));
  return Math.min(ofScript, Number(env.SLURM_JOB_START_TIME) * 1000 || Infinity);
}
