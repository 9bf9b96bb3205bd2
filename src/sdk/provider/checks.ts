import type { KubeClient } from "../../kube/client/client.ts";

/** One thing that `farlet doctor` tries. It changes nothing that lasts. */
export interface Check {
  /** A few words, such as `Apptainer`. */
  subject: string;
  /** Gives what it found, or throws why that will not do and how to mend it. */
  run(signal: AbortSignal): Finding | Promise<Finding>;
  /** How long it may take. Default: half a minute. */
  minutes?: number;
}

/** Plain text is good news. */
export type Finding = string | { warning: string } | { skipped: string };

export interface CheckContext<Options = unknown> {
  readonly options: Options;
  /** The entry's `node`. */
  readonly node: string;
  /** With the rights that doctor was given, unless the API server did not answer. */
  readonly client: KubeClient | undefined;
  /** What relative paths in `options` are relative to. */
  readonly baseDir: string;
  /** The UID of the cluster's `kube-system` namespace, unless doctor could not read it. */
  readonly clusterId: string | undefined;
  /** The entry's own, which does not exist before its first start, or while it is not mounted. */
  readonly stateDir: string;
  /** An empty private folder, which is removed afterwards. */
  readonly scratchDir: string;
  /** A farlet holds the configuration's state folder, and so its ports. */
  readonly isRunning: boolean;
}
