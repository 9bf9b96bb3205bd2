/** What a base and its controller send each other, in the format of Koupleless's arklet. Unknown fields are ignored. */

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
  follow: boolean;
  tailLines?: number;
  sinceMs?: number;
}

export interface LogEntry {
  /** In milliseconds. */
  time: number;
  text: string;
}
