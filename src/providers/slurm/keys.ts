export const keyPrefix = "slurm.farlet.io/";

/** Annotations that farlet puts on a pod, by what each says of its job. */
export const jobKeys = {
  id: `${keyPrefix}job-id`,
  host: `${keyPrefix}host`,
  hosts: `${keyPrefix}hosts`,
  endTime: `${keyPrefix}end-time`,
} as const;

export const gangKey = `${keyPrefix}gang`;
export const mpiKey = `${keyPrefix}mpi`;

/** The annotations with that prefix that name no option of sbatch. */
export const ownKeys: readonly string[] = [...Object.values(jobKeys), gangKey, mpiKey];

/** Labels of a node. */
export const partitionKey = `${keyPrefix}partition`;
export const defaultPartitionKey = `${keyPrefix}default-partition`;
