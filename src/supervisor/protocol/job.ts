/** What is added for a supervisor that runs as a batch job: on a host that is not known beforehand, and only once. */

export interface JobSpec {
  /** Stands for the pod's address anywhere in the spec. */
  podIPMark: string;
  /** Both ends of the channel prove that they have it. In hex. */
  key: string;
  /** The file that the supervisor creates. Of two jobs for one pod, only the one that does may run it. */
  announcement: string;
  /** A file of `SiteFacts`. */
  site: string;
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

export interface SiteFacts {
  version: 1;
  /** The addresses of the hosts that are not reached by their name. */
  hosts: Record<string, string>;
  /** Between the scheduler's SIGTERM and its SIGKILL. */
  killWaitSeconds?: number;
}

/** What the job's script tells the supervisor. */
export const jobVariables = { id: "FARLET_JOB_ID", host: "FARLET_JOB_HOST", submitHost: "FARLET_SUBMIT_HOST" } as const;

/** With a pre-shared key and no certificate, TLS 1.3 completes only between two that have the key. */
export const channelSecurity = { minVersion: "TLSv1.3", ciphers: "TLS_AES_128_GCM_SHA256" } as const;
