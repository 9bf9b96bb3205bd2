import { z } from "zod";
import { isQuantity, parseQuantity } from "../../exports/kube.ts";
import {
  checkSshKeys,
  diskThresholdKeys,
  sshKeys,
  supervisedOptions,
  transitionPeriodOption,
} from "../../exports/pods.ts";
import { duration, parsedBy, quantity, resources } from "../../exports/sdk.ts";
import { checkName, parseFlags, usuallyAllowed } from "./sbatch-options.ts";

const path = z
  .string()
  .regex(/^\P{Cc}+$/u, "must be a path")
  .refine((text) => !/\$[{\w]/.test(text), "holds a variable, which is not expanded; write the path out");

function optionName(text: string): string {
  const name = text.replace(/^--/, "");
  checkName(name);
  return name;
}

const pool = z.strictObject({
  cpus: z.int().min(1).max(65_536).describe("Of each allocation, which has one host"),
  memory: quantity.describe("The same for memory. Its pods share what `overhead.memory` leaves"),
  gpus: z.int().min(0).max(1024).default(0).describe("Of each allocation for pods that request GPUs. Others have none"),
  time: duration
    .refine((ms) => ms >= 60_000, "must be at least 1m")
    .prefault("4h")
    .describe("The time limit of each allocation"),
  max: z.int().min(1).max(1000).default(10).describe("The most allocations at a time, of all partitions together"),
  idle: duration
    .refine((ms) => ms >= 1000, "must be at least 1s")
    .prefault("2m")
    .describe("How long an allocation without pods is kept"),
});

export type PoolOptions = z.output<typeof pool>;

const keys = supervisedOptions.extend({
  ...sshKeys,
  workDir: path.describe(
    "A folder that the login node and the compute nodes see at the same path. It may not hold `%` or a backslash",
  ),
  binDir: path
    .optional()
    .describe(
      "Where `sbatch`, `squeue`, `sinfo`, `scancel` and `scontrol` are. `SLURM_CONF` is honoured. Default: on `PATH`",
    ),
  nodejs: path
    .optional()
    .describe(
      "Node.js on compute nodes: a path, or a name to look for after the prologue. Default: the one that runs farlet, or with `ssh` one that it brings",
    ),
  scratchDir: path
    .regex(/^(\/|~\/|~$)/, "must be an absolute path")
    .optional()
    .describe(
      "A local folder of compute nodes, for containers' roots. If it is of no use, `workDir` serves. Default: the job's `TMPDIR`, or `/tmp`",
    ),
  networkInterface: z
    .string()
    .min(1)
    .optional()
    .describe("Gives a pod its address. Default: that of the host's NodeAddr"),
  prologue: z
    .string()
    .default("")
    .describe("Bash that runs first in every job, in a login shell. A command that fails ends the job"),
  partitions: z
    .array(z.string().min(1))
    .min(1, "is empty; leave the key out for every partition")
    .optional()
    .describe("Those that become nodes, and that annotations may name. Default: all that `sinfo` shows"),
  overcommit: z
    .number()
    .min(1, "must be at least 1")
    .max(10_000)
    .default(1)
    .describe("Multiplies each node's CPUs, memory, GPUs and pods, so that pods wait in Slurm's queue"),
  capacity: resources.optional().describe("Quantities that replace or add to those of each node"),
  gpuVendor: z
    .enum(["nvidia", "amd"])
    .optional()
    .describe("A GRES type that names neither AMD nor a model such as mi250 counts as `nvidia`. Default: guessed"),
  requestMemory: z
    .boolean()
    .optional()
    .describe("Whether memory requests become `--mem`. Default: where the partition's hosts state their memory"),
  overhead: z
    .strictObject({
      cpu: quantity.prefault("0").describe("The supervisor's share, added to a pod's request"),
      memory: quantity.prefault("128Mi").describe("The same for memory"),
    })
    .prefault({}),
  flags: z
    .union([z.string(), z.array(z.string())], { error: "must be options of sbatch, such as --account=lab" })
    .transform(parsedBy((flags) => parseFlags([flags].flat().join(" ").replaceAll(/\r?\n/g, " "))))
    .prefault("")
    .describe("Options of `sbatch` for every job. A pod's requests and annotations override them"),
  allowedOptions: z
    .array(z.string().transform(parsedBy(optionName)))
    .prefault(usuallyAllowed)
    .describe("Those that annotations may set. `[]` allows none"),
  pool: pool.optional(),
  evictionHard: z.strictObject(diskThresholdKeys).prefault({}),
  evictionPressureTransitionPeriod: transitionPeriodOption,
  pollInterval: duration
    .refine((ms) => ms >= 100, "must be at least 100ms")
    .prefault("5s")
    .describe(
      "Between two calls of `squeue` while there are jobs. `sinfo` is called at every third, and rarely without pods",
    ),
  fileDelay: duration
    .prefault("30s")
    .describe(
      "How long a job's record may take to show after Slurm says that it is over. Then the pod counts as failed",
    ),
});

export const slurmOptions = keys.superRefine((options, context) => {
  checkSshKeys(options, context, { paths: ["workDir", "binDir", "scratchDir"], programs: ["nodejs", "apptainer"] });
  const [own, memory] = [options.overhead.memory, options.pool?.memory];
  if (memory && isQuantity(memory) && isQuantity(own) && parseQuantity(memory) <= parseQuantity(own)) {
    const message = `must be more than overhead.memory, which is ${own}; write a unit, as in 64Gi`;
    context.addIssue({ code: "custom", path: ["pool", "memory"], message });
  }
});

export type SlurmOptions = z.output<typeof slurmOptions>;
