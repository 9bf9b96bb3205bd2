import type { Progress } from "../progress.ts";

/** What every step of the search for programs is given. */
export interface Search {
  env: NodeJS.ProcessEnv;
  progress: Progress;
  signal: AbortSignal | undefined;
}

/** The path of each program of one piece of software. */
export type Paths<Program extends string = string> = Record<Program, string>;
