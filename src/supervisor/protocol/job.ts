/** What is added for a supervisor that runs as a batch job: on a host that is not known beforehand, and only once. */

export interface JobSpec {
  /** Stands for the pod's address anywhere in the spec. */
  podIPMark: string;
  /** Both ends of the channel prove that they have it. In hex. */
  key: string;
  /** The file that the supervisor creates. Of two jobs for one pod, only the one that does may run it. */
  announcement: string;
  /** A file of `HostAddresses`. */
  addresses: string;
  /** Gives the pod's address in place of the host's name. */
  networkInterface?: string;
  /** On the job's host, for containers' roots. Default: its `TMPDIR`. */
  scratchDir?: string;
}

export interface Announcement {
  version: 1;
  jobId: string;
  host: string;
  address: string;
  port: number;
}

/** By name, for the hosts that are reached by something else. */
export interface HostAddresses {
  version: 1;
  hosts: Record<string, string>;
}

/** What the job's script tells the supervisor. */
export const jobVariables = { id: "FARLET_JOB_ID", host: "FARLET_JOB_HOST", submitHost: "FARLET_SUBMIT_HOST" } as const;

/** With a pre-shared key and no certificate, TLS 1.3 completes only between two that have the key. */
export const channelSecurity = { minVersion: "TLSv1.3", ciphers: "TLS_AES_128_GCM_SHA256" } as const;
