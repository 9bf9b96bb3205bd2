import { isDeepStrictEqual } from "node:util";
import { inSeconds } from "../../../async/changes.ts";
import { messageOf } from "../../../data/errors.ts";
import type { ContainerSpec } from "../../protocol/pod-folder.ts";
import type { PodState } from "../pod-state.ts";
import type { RunningContainer } from "../runtime.ts";

type Resources = NonNullable<ContainerSpec["resources"]>;

const retrySeconds = 2;

function needsRestart(has: Resources, { resources: wanted = {}, resizePolicy = [] }: ContainerSpec): boolean {
  return resizePolicy.some(
    ({ resourceName: name, restartPolicy }) =>
      restartPolicy === "RestartContainer" &&
      (has.limits?.[name] !== wanted.limits?.[name] || has.requests?.[name] !== wanted.requests?.[name]),
  );
}

/**
 * Keeps a container's limits as its spec has them until the signal aborts, and reports the resources that it has.
 * Gives true when its `resizePolicy` asks for a restart instead.
 */
export async function followResizes(
  pod: PodState,
  started: ContainerSpec,
  process: RunningContainer,
  signal: AbortSignal,
  report: (resources: Resources) => void,
): Promise<boolean> {
  if (!process.setLimits) return false;
  let has = started.resources ?? {};
  report(has);
  for (let failure: string | undefined; !signal.aborted;) {
    const { spec } = pod;
    const wanted = spec.containers.find(({ name }) => name === started.name) ?? started;
    const { resources = {}, launch, name: container } = wanted;
    const limits = "sandbox" in launch && !isDeepStrictEqual(resources, has) && launch.sandbox?.limits;
    if (limits && needsRestart(has, wanted)) return true;
    const before = failure;
    failure = limits ? await process.setLimits(limits).then(() => undefined, messageOf) : undefined;
    if (signal.aborted) break;
    if (limits && !failure) report((has = resources));
    if (failure && !before)
      pod.event({
        type: "Warning",
        reason: "ResizeError",
        message: `Cannot resize ${container}: ${failure}`,
        container,
      });
    await pod.changes.until(() => signal.aborted || pod.spec !== spec, failure ? inSeconds(retrySeconds) : Infinity);
  }
  return false;
}
