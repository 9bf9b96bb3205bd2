/** One measurement. Report only what was measured: leave out a container whose figures cannot be read. */
export interface Usage {
  /** When it was taken, in milliseconds since the epoch. */
  time: number;
  /** The CPU time used since the container, or the host, started. */
  cpuNanoseconds: number;
  workingSetBytes: number;
  rssBytes?: number;
  /** What is left below the memory limit, where there is one. */
  availableBytes?: number;
}

export interface NodeUsage {
  node?: Usage;
  /** The running containers, by pod UID and then by name. */
  pods: Record<string, Record<string, Usage>>;
}
