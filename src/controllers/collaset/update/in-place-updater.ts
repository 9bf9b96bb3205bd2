/** What a library user implements to update pods in place. */

import type { Pod } from "../../../exports/kube.ts";
import { type Writable } from "../../../exports/sdk.ts";
import type { Rendering } from "../template/render.ts";

/** A pod's template as it was and as it should be, each with its decorations. */
export interface PodChange {
  from: Rendering;
  to: Rendering;
}

/** Changes a pod that goes on running. Only `act` may wait or have effects: the others are called at every pass. */
export interface InPlaceUpdater {
  /** Why it cannot make this change, or undefined if it can. */
  obstacle(change: PodChange): string | undefined;
  /** Changes this copy of the pod into what is to be stored. */
  edit(pod: Writable<Pod>, change: PodChange): void;
  /** Runs while the pod is out of service, before the edit is stored. After a throw or a crash it runs again. */
  act?(pod: Pod, change: PodChange, signal: AbortSignal): void | Promise<void>;
  /** What the edited pod still waits for, or undefined once it may return to service. */
  waitingFor(pod: Pod): string | undefined;
  /** Whether a change of CPU or memory is first sent to the pod's `resize` subresource. */
  readonly resizes?: boolean;
}

export interface Updaters {
  /** Takes the place of the standard one in sets whose policy is `InPlaceOnly`. */
  inPlaceOnly?: InPlaceUpdater;
}
