import type { Changes } from "../../../async/changes.ts";

/** Keeps a pod attached to its router, from its making until the pod is left. */
export interface Link {
  readonly changes: Changes;
  readonly isUp: boolean;
  /** One that is not final may pass in a moment. */
  readonly trouble: { message: string; isFinal: boolean } | undefined;
}
