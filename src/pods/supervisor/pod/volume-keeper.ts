import { inSeconds } from "../../../async/changes.ts";
import { messageOf } from "../../../data/errors.ts";
import type { SupervisorSpec } from "../../protocol/pod-folder.ts";
import type { PodState } from "../pod-state.ts";
import type { PodVolumes } from "../volumes/pod-volumes.ts";

const retrySeconds = 2;

/** Keeps the volumes as the spec has them until the signal aborts. */
export async function keepVolumes(pod: PodState, volumes: PodVolumes, signal: AbortSignal): Promise<void> {
  signal.addEventListener("abort", () => {
    if (pod.suspended) volumes.leave();
    pod.changes.notify();
  });
  for (let failure: string | undefined; !signal.aborted;) {
    const spec: SupervisorSpec = pod.spec;
    try {
      volumes.sync(spec.volumes ?? []);
      failure = undefined;
    } catch (error) {
      if (failure !== messageOf(error))
        pod.event({ type: "Warning", reason: "FailedMount", message: messageOf(error) });
      failure = messageOf(error);
    }
    pod.mounted = { spec, missing: (spec.volumes ?? []).flatMap(({ name }) => (volumes.has(name) ? [] : name)) };
    pod.changes.notify();
    const retryAt = failure === undefined ? Infinity : inSeconds(retrySeconds);
    await pod.changes.until(() => signal.aborted || pod.spec !== spec, retryAt);
  }
}
