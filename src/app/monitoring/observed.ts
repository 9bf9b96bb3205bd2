/** What the monitoring port reads of a running farlet, each time that it is asked. `entry` is an entry's `node`. */
export interface Observed {
  entries: readonly string[];
  /** Why it is not ready, if so. */
  whyNotReady(): string | undefined;
  isReachable(): boolean;
  backends(): { entry: string; provider: string; isUp: boolean }[];
  nodes(): { entry: string; state: "ready" | "not_ready" | "elsewhere" }[];
  pods(): { entry: string; phase: string; problem: string | undefined }[];
  /** The jobs that replicas take turns at, and whether this one leads. */
  jobs(): ReadonlyMap<string, boolean>;
}
