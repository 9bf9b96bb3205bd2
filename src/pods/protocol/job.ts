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
  /** Of Slurm's programs, on the login node. */
  binDir?: string;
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
  /** The scheduler's SIGTERM goes to every process of a job, and not to its script alone. Default: true. */
  signalsAll?: boolean;
  /** The scheduler may preempt jobs. */
  preempts?: boolean;
}

/** Slurm's warning of the time limit. It does nothing to a prologue or a supervisor that does not yet listen. */
export const warningSignal = "SIGURG";

export const preempted = "SlurmJobPreempted";

/** What a job's output says when no record of its pod's end will follow. */
export const jobWords = {
  prologue: "the prologue failed at",
  nodejs: "this host has no Node.js at",
  supervisor: "the supervisor failed",
  portClaimed: "another pod has the port",
  requeued: "Slurm has requeued this job, which runs its pod only once",
} as const;

/** What the job's script tells the supervisor. */
export const jobVariables = {
  id: "FARLET_JOB_ID",
  host: "FARLET_JOB_HOST",
  hosts: "FARLET_JOB_HOSTS",
  submitHost: "FARLET_SUBMIT_HOST",
} as const;

/** What only a job that has started knows of itself. */
export type JobFact = "id" | "host" | "hosts" | "endTime";

/** Stands for that fact anywhere in the spec. */
export function jobMark({ podIPMark }: Pick<JobSpec, "podIPMark">, fact: JobFact): string {
  return `${podIPMark.replace("pod-ip", "job")}-${fact}-`;
}

/** With a pre-shared key and no certificate, TLS 1.3 completes only between two that have the key. */
export const channelSecurity = { minVersion: "TLSv1.3", ciphers: "TLS_AES_128_GCM_SHA256" } as const;
