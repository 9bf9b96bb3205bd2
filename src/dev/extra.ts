import type { Config } from "../config/config.ts";
import type { Logger } from "../telemetry/log.ts";
import type { ApptainerSearch } from "./apptainer.ts";
import type { Example } from "./example.ts";

/** Something that `farlet dev --with` starts beside the control plane. `dir` is always the dev cluster's folder. */
export interface Extra {
  /** What it adds to the default providers. */
  provider(dir: string): object;
  /** Leaves no process if it fails. */
  start(setting: ExtraSetting): Promise<RunningExtra>;
  /** Ends what a killed run has left of it, for when this one is interrupted before it could adopt that. */
  clearAway?(dir: string): Promise<void>;
}

export interface ExtraSetting {
  dir: string;
  /** False with `-c`. */
  withExample: boolean;
  search: ApptainerSearch & { signal: AbortSignal };
  log: Logger;
  /** Checks a configuration of built-in providers. */
  configure(this: void, input: object): Promise<Config>;
}

export interface RunningExtra {
  /** Fits the nodes' configuration to it. */
  adapt?(config: Config): Promise<Config>;
  /** Runs beside the other examples. */
  example?: Example;
  /** Shell lines that follow those for kubectl. */
  hints: { heading: string; lines: string[] };
  /** Resolves when it dies by itself. */
  failure: Promise<Error>;
  /** Resolves once no process is left. */
  stop(): Promise<void>;
}
