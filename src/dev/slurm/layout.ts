export interface SlurmHost {
  name: string;
  /** Pretend: nothing is compared with this machine. Default: 128. */
  cpus?: number;
  /** Pretend. Default: 262144. */
  memoryMiB?: number;
  /** Pretend devices, as the GRES `gpu`. */
  gpus?: number;
  gpuType?: string;
  /** More words for the host's line in slurm.conf, such as `Features=fast`. */
  settings?: string;
  /** Declared, but its slurmd is not started. */
  down?: boolean;
  /** @internal Default: this machine's loopback. */
  place?: Place;
}

/** Where a daemon runs, such as in namespaces of the caller's. */
export interface Place {
  /** Put before the daemon's command line. */
  command: string[];
  /** The host name there. It must resolve there to `address`, which the daemon then listens on. */
  hostname: string;
  address: string;
}

export interface SlurmPartition {
  name: string;
  /** Default: every host. */
  hosts?: string[];
  /** More words for the partition's line in slurm.conf, such as `MaxTime=5`. */
  settings?: string;
}

export interface Layout {
  hosts: SlurmHost[];
  /** The first is Slurm's default. */
  partitions: SlurmPartition[];
}

export const defaultLayout: Layout = {
  hosts: [{ name: "n1" }],
  partitions: [{ name: "main" }, { name: "short", settings: "MaxTime=5" }],
};

export function checkLayout({ hosts, partitions }: Layout): void {
  for (const [kind, entries] of [
    ["host", hosts],
    ["partition", partitions],
  ] as const) {
    const names = entries.map(({ name }) => name);
    if (names.length === 0) throw new Error(`Slurm needs at least one ${kind}`);
    for (const [index, name] of names.entries()) {
      if (!/^[a-z\d][\w.-]*$/i.test(name)) throw new Error(`${JSON.stringify(name)} cannot name a ${kind}`);
      if (names.indexOf(name) !== index) throw new Error(`two ${kind}s are named ${name}`);
    }
  }
  for (const partition of partitions) {
    const unknown = partition.hosts?.find((wanted) => !hosts.some(({ name }) => name === wanted));
    if (unknown !== undefined) throw new Error(`partition ${partition.name} holds ${unknown}, which is no host`);
  }
}
