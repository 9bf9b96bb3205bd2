import type { Changes } from "../../../async/changes.ts";

/** Keeps a pod attached to its router, from its making to the supervisor's end. */
export interface Link {
  readonly changes: Changes;
  readonly isUp: boolean;
  /** One that is not final may pass in a moment. */
  readonly trouble: { message: string; isFinal: boolean } | undefined;
}
