export const keyPrefix = "slurm.farlet.io/";

/** Annotations that farlet puts on a pod. */
export const jobIdKey = `${keyPrefix}job-id`;
export const hostKey = `${keyPrefix}host`;

/** Labels of a node. */
export const partitionKey = `${keyPrefix}partition`;
export const defaultPartitionKey = `${keyPrefix}default-partition`;
