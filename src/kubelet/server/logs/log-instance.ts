import type { ContainerStatus } from "../../../kube/api/types.ts";
import { HttpError } from "../http-error.ts";

const waitingTexts = new Map([
  ["ErrImagePull", "image can't be pulled"],
  ["ImagePullBackOff", "trying and failing to pull image"],
]);

/** Which instance of a container a log request means. Throws, in the kubelet's words, if there is no such instance. */
export function logInstance(
  pod: string,
  container: string,
  status: ContainerStatus | undefined,
  previous: boolean,
): "latest" | "previous" {
  const which = `container "${container}" in pod "${pod}"`;
  if (!status) throw new HttpError(400, `${which} is not available`);
  const { running, terminated, waiting } = status.state ?? {};
  const endedBefore = status.lastState?.terminated !== undefined;
  if (previous && !endedBefore) throw new HttpError(400, `previous terminated ${which} not found`);
  if (running || terminated) return previous ? "previous" : "latest";
  // Until a restart has happened, the instance that ended is both the latest and the previous one.
  if (endedBefore) return "latest";
  if (!waiting) throw new HttpError(400, `${which} is waiting to start - no logs yet`);
  const { reason = "" } = waiting;
  throw new HttpError(400, `${which} is waiting to start: ${waitingTexts.get(reason) ?? reason}`);
}
