/** The variables that Slurm's programs get, out of those of the site's own process. */

import { readFileSync } from "node:fs";

/** Such as SBATCH_PARTITION and SQUEUE_STATES, and those of a job in which farlet itself may run. */
const changesCommands = /^(SBATCH|SQUEUE|SINFO|SCANCEL|SCONTROL|SRUN|SALLOC|SLURMD?)_/;
/** These say which Slurm is meant, and who asks. */
const leadsToSlurm = /^SLURM_(CONF|CONF_SERVER|CLUSTERS|JWT|SACK_SOCKET)$/;

export function slurmEnvironment(own: NodeJS.ProcessEnv = process.env): NodeJS.ProcessEnv {
  if (/,|^all$/i.test(own.SLURM_CLUSTERS ?? "")) {
    throw new Error(
      `SLURM_CLUSTERS is ${own.SLURM_CLUSTERS}: set it to one cluster, since job ids repeat among several`,
    );
  }
  // Slurm takes an empty variable for one that is set.
  const kept = Object.entries(own).filter(([name, value]) =>
    leadsToSlurm.test(name) ? value : !changesCommands.test(name),
  );
  return { ...Object.fromEntries(kept), LC_ALL: "C", SLURM_TIME_FORMAT: "%s" };
}

/**
 * With `--export-file`, sbatch clears its variables before it looks for SLURM_SACK_SOCKET. Where it needs that, it runs
 * with the file's variables and the way to Slurm, and hands these to the job in place of the file. No token is among them.
 */
export function sbatchCall(
  args: readonly string[],
  own: NodeJS.ProcessEnv = process.env,
): { args: readonly string[]; env: NodeJS.ProcessEnv } {
  const env = slurmEnvironment(own);
  const option = args.find((word) => word.startsWith("--export-file="));
  if (!option || !env.SLURM_SACK_SOCKET || env.SLURM_JWT) return { args, env };
  const filed = readFileSync(option.slice(option.indexOf("=") + 1), "utf8").matchAll(/([^=\0]+)=([^\0]*)/g);
  const way = Object.entries(env).filter(([name]) => leadsToSlurm.test(name));
  return {
    args: args.filter((word) => word !== option),
    env: Object.fromEntries([...Array.from(filed, ([, name = "", value]) => [name, value] as const), ...way]),
  };
}
