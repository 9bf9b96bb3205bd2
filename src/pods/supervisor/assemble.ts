import type { Server } from "node:net";
import { withDeadline } from "../../async/time.ts";
import { ChannelServer } from "./channel/channel-server.ts";
import type { ApiWay } from "./host-network/api-way.ts";
import { keepHostsFile } from "./host-network/hosts-keeper.ts";
import { finishLogs } from "./logs/log-writer.ts";
import type { PodState } from "./pod-state.ts";
import { PodRunner } from "./pod/pod-runner.ts";
import type { Runtime } from "./runtime.ts";
import { apptainerRuntime } from "./runtimes/apptainer/runtime.ts";
import type { SandboxParts } from "./runtimes/apptainer/sandbox.ts";
import { processRuntime } from "./runtimes/process.ts";
import { PodVolumes } from "./volumes/pod-volumes.ts";

/** How long the last output of an exec may take to be read, or that of a container to be written, once the pod has finished. */
const lingerMs = 30_000;

/** Puts together what runs a pod, and what answers for it. */
export function assemble(
  parts: Omit<SandboxParts, "programs" | "volumes">,
  api: ApiWay,
  extend = (runtime: Runtime): Runtime => runtime,
): { runner: PodRunner; channels: ChannelServer } {
  const { pod } = parts;
  const { runtime, workload } = pod.spec;
  const volumes = new PodVolumes(pod.folder.path, workload.uid);
  const runner = new PodRunner(
    pod,
    runtime.type === "process"
      ? processRuntime(pod, runtime)
      : extend(apptainerRuntime({ ...parts, programs: runtime, volumes })),
    volumes,
  );
  keepHostsFile(pod, api.hostsLines);
  return { runner, channels: new ChannelServer(pod, runner, api.relay) };
}

/** For a pod that has finished. */
export async function close({ folder }: PodState, listener: Server, channels: ChannelServer): Promise<void> {
  listener.close();
  await withDeadline(lingerMs, undefined, (signal) =>
    Promise.all([channels.close(), finishLogs(folder.path, signal)]),
  ).catch(() => {});
}
