/** What a base and its controller send each other, in the format of Koupleless's arklet. Unknown fields are ignored. */

import type { Probes } from "../../probes/prober.ts";

export interface BaseMetadata {
  identity: string;
  name: string;
  version: string;
  clusterName: string;
}

export interface Heartbeat {
  baseMetadata: BaseMetadata;
  localIP: string;
  localHostName: string;
  /** Of its commands over HTTP. */
  port: number;
  /** Anything but `activated`, in any case, is a goodbye. */
  state: string;
  /** Ours. Only such a base takes the other fields of ours, and has the command `logs`. */
  runtime?: "nodejs";
  /** Ours, and new at each start. Signatures cover it, so none outlives the base that remembers its nonce. */
  startId?: string;
  /** Ours. Its commands go through TLS, as those of every Node.js base after release 0.1.0. */
  tls?: true;
}

export interface BizRef {
  bizName: string;
  bizVersion: string;
}

export interface InstallRequest extends BizRef {
  bizUrl: string;
  args?: string[];
  envs?: Record<string, string>;
  /** `swap` is ours: other versions of the name go once this one serves, and stay if it fails. */
  installStrategy?: "installOnly" | "swap";
  /** Ours. As in Subresource Integrity. */
  integrity?: string;
  /** Ours. */
  memoryLimitBytes?: number;
  /** Ours. Default: `/` and the name. */
  webContextPath?: string;
  /** Ours. Each has its own logs, and the paths of two do not overlap. */
  namespace?: string;
  /** Ours. The base runs them, and restarts a module that fails them. */
  probes?: Probes;
  /** Ours. The ports that the probes may name. */
  ports?: readonly { name?: string; containerPort: number }[];
}

/** Ours: how a run of a module ended. The times are in milliseconds, by the base's clock. */
export interface RunEnd {
  exitCode: number;
  reason: "Error" | "OOMKilled";
  message: string;
  startedAt?: number;
  finishedAt?: number;
}

/** Ours: an event for the module's pods. Its time is later than that of the one before. */
export interface BizEvent {
  time: number;
  type: "Normal" | "Warning";
  reason: string;
  message: string;
}

export interface BizStateRecord {
  /** In milliseconds, by the base's clock. */
  changeTime: number;
  state: string;
  reason?: string;
  message?: string;
}

export interface BizInfo extends BizRef {
  /** `RESOLVED` while it starts, `ACTIVATED`, `DEACTIVATED`, `BROKEN` or `STOPPED`. */
  bizState: string;
  bizStateRecords?: BizStateRecord[];
  /** Ours: how often the base has restarted it after a crash. */
  restartCount?: number;
  /** Ours: what its probes say. Default: true. */
  started?: boolean;
  ready?: boolean;
  lastEnd?: RunEnd;
  /** Ours: the last few. */
  events?: BizEvent[];
}

/** Over HTTP, always with status 200. */
export interface Reply<Data = unknown> {
  code: "SUCCESS" | "FAILED" | "CMD_NOT_FOUND" | "CMD_PROCESS_INTERNAL_ERROR";
  message?: string;
  errorStackTrace?: string;
  data?: Data;
  baseIdentity?: string;
}

export interface OperationData {
  code: "SUCCESS" | "FAILED" | "REPEAT_BIZ" | "NOT_FOUND_BIZ";
  message?: string;
  bizInfos?: BizInfo[];
  /** Ours, if an install failed after the module's code had begun to run. */
  end?: RunEnd;
}

export interface HealthData {
  healthData: {
    masterBizInfo: BizInfo;
    jvm?: Record<string, unknown>;
    /** Ours: the node's capacity, as quantities. */
    capacity?: { cpu: string; memory: string };
  };
}

/** Ours. It is answered with a line of JSON for each `LogEntry`. */
export interface LogsRequest {
  bizName: string;
  namespace?: string;
  follow: boolean;
  /** Only the last run that has ended. */
  previous?: boolean;
  tailLines?: number;
  sinceMs?: number;
}

export interface LogEntry {
  /** In milliseconds. */
  time: number;
  text: string;
}
