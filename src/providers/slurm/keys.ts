export const keyPrefix = "slurm.farlet.io/";

/** Annotations that farlet puts on a pod, by what each says of its job. */
export const jobKeys = {
  id: `${keyPrefix}job-id`,
  host: `${keyPrefix}host`,
  hosts: `${keyPrefix}hosts`,
  endTime: `${keyPrefix}end-time`,
} as const;

/** Annotations that farlet puts on a pod that has ended, by what each says of its cost. */
export const usageKeys = {
  wait: `${keyPrefix}wait-seconds`,
  cpu: `${keyPrefix}cpu-hours`,
  gpu: `${keyPrefix}gpu-hours`,
  memory: `${keyPrefix}peak-memory`,
} as const;

export const gangKey = `${keyPrefix}gang`;
export const mpiKey = `${keyPrefix}mpi`;

/** The annotations with that prefix that name no option of sbatch. */
export const ownKeys: readonly string[] = [...Object.values(jobKeys), ...Object.values(usageKeys), gangKey, mpiKey];

/** Labels of a node. */
export const partitionKey = `${keyPrefix}partition`;
export const defaultPartitionKey = `${keyPrefix}default-partition`;
