import type { Progress } from "../progress.ts";

/** What every step of the search for programs is given. */
export interface Search {
  env: NodeJS.ProcessEnv;
  progress: Progress;
  signal: AbortSignal | undefined;
}
