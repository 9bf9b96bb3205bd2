/** How the processes of a shared allocation begin. A pool's script is its agent. A gang's has srun start one in each slot. */

import { readVersioned } from "../../../host/files.ts";
import { allocationFlags, allocationFolder, type AllocationSpec } from "../../protocol/allocation.ts";
import { jobVariables } from "../../protocol/job.ts";
import { attendJob } from "../job/attend-job.ts";
import { Job } from "../job/job.ts";
import { claim, joinAsJob } from "../job/join.ts";
import { SlurmClients } from "../job/slurm-clients.ts";
import { runSrun } from "../job/srun.ts";
import { followFolder } from "../pod/abandonment.ts";
import { Agent } from "./agent.ts";

function readSpec(path: string): AllocationSpec {
  const spec = readVersioned<AllocationSpec>(allocationFolder(path).spec, 1);
  if (!spec) throw new Error(`${allocationFolder(path).spec} does not exist`);
  return spec;
}

/** Where one agent fails, srun ends the others, so that no half of a gang runs on. */
async function leadGang(path: string, { job, steps = [] }: AllocationSpec): Promise<void> {
  if (!claim(job)) return;
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP", "SIGUSR2"]) process.on(signal, () => {});
  const common = "--job-name=gang --mpi=none --kill-on-bad-exit=1 --export=ALL --input=none --quiet".split(" ");
  const command = [process.execPath, ...process.execArgv, process.argv[1] ?? "", path, allocationFlags.task];
  const args = steps.flatMap((options) => [":", ...common, ...options, ...command]).slice(1);
  const ofComponents = steps.map((_, index) => process.env[`SLURM_JOB_NODELIST_HET_GROUP_${index}`]);
  if (steps.length > 1) process.env[jobVariables.hosts] = ofComponents.join(",");
  process.exitCode = await runSrun(new SlurmClients(job.binDir).path("srun"), args);
}

export async function runAllocation(path: string): Promise<void> {
  const spec = readSpec(path);
  followFolder(path);
  if (spec.steps) return leadGang(path, spec);
  const job = new Job(spec.job);
  await attendJob(job, async () => {
    const joined = await joinAsJob(spec.job, job.site);
    return joined && new Agent(job, allocationFolder(path), spec, 0).run(joined.listener);
  });
}

export async function runSlot(path: string): Promise<void> {
  const spec = readSpec(path);
  followFolder(path);
  process.env[jobVariables.host] = process.env.SLURMD_NODENAME;
  const job = new Job(spec.job, { isStep: true });
  await attendJob(job, () => new Agent(job, allocationFolder(path), spec, Number(process.env.SLURM_PROCID)).run());
}
