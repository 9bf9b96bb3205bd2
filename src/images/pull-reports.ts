/** What a kubelet says about an image, in a container's status and in events. */

import { formatDuration } from "../data/duration.ts";
import type { Cause, PodEvent } from "../sdk/provider.ts";

export interface Report {
  cause?: Cause;
  events: PodEvent[];
}

const quote = JSON.stringify;

function normal(reason: string, message: string): PodEvent {
  return { type: "Normal", reason, message };
}

function warning(reason: string, message: string): PodEvent {
  return { type: "Warning", reason, message };
}

function blocked(reason: string, message: string, event: PodEvent): Report {
  return { cause: { reason, message }, events: [event, warning("Failed", `Error: ${reason}`)] };
}

export function invalidName(image: string, why: string): Report {
  const name = quote(image.slice(0, 400));
  const message = `Failed to apply default image tag ${name}: couldn't parse image name ${name}: ${why}`;
  return blocked("InvalidImageName", message, warning("InspectFailed", message));
}

export function neverPull(image: string): Report {
  const message = `Container image ${quote(image)} is not present with pull policy of Never`;
  return blocked("ErrImageNeverPull", message, warning("ErrImageNeverPull", message));
}

export function present(image: string): Report {
  return { events: [normal("Pulled", `Container image ${quote(image)} already present on machine`)] };
}

export function pulling(image: string): Report {
  return { events: [normal("Pulling", `Pulling image ${quote(image)}`)] };
}

export function unreadableSecrets(names: readonly string[]): Report {
  const message = `Unable to read some image pull secrets (${names.join(", ")}); attempting to pull the image may not succeed.`;
  return { events: [warning("FailedToRetrieveImagePullSecret", message)] };
}

export function pulled(image: string, pullMs: number, totalMs: number, bytes: number): Report {
  const times = `${formatDuration(pullMs)} (${formatDuration(totalMs)} including waiting)`;
  return {
    events: [normal("Pulled", `Successfully pulled image ${quote(image)} in ${times}. Image size: ${bytes} bytes.`)],
  };
}

export function failed(image: string, message: string): Report {
  return blocked("ErrImagePull", message, warning("Failed", `Failed to pull image ${quote(image)}: ${message}`));
}

export function backingOff(image: string, failure: string): Report {
  const message = `Back-off pulling image ${quote(image)}`;
  return blocked("ImagePullBackOff", `${message}: ErrImagePull: ${failure}`, normal("BackOff", message));
}
