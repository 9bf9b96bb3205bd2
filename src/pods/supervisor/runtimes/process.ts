import { resolve } from "node:path";
import { makeFolder } from "../../../host/files.ts";
import { signalProcess } from "../../../host/process-identity.ts";
import type { Launch, ProcessRuntimeSpec } from "../../protocol/pod-folder.ts";
import { Launcher } from "../launcher/launcher.ts";
import { runCommand } from "../launcher/run-command.ts";
import type { PodState } from "../pod-state.ts";
import type { Child, Instance, RunningContainer, Runtime, StreamOptions } from "../runtime.ts";
import { hostNetwork } from "./host-network.ts";
import { killMarked, markedProcesses, markerVariable } from "./marked-processes.ts";

/** Runs each container's command as a host process, with no isolation. The containers share the pod's `work` folder. */
export function processRuntime(pod: PodState, { path }: ProcessRuntimeSpec): Runtime {
  const { folder, spec } = pod;
  const home = folder.work;
  async function startContainer({ id, container }: Instance, launch: Launch): Promise<RunningContainer> {
    makeFolder(folder.path, home);
    const env = new Map(Object.entries({ PATH: path, HOSTNAME: spec.hostname, HOME: home }));
    for (const { name, value } of launch.env) env.set(name, value);
    env.set(markerVariable, id);
    const cwd = resolve(home, launch.workingDir ?? "");
    const exec = async (argv: string[], streams: StreamOptions): Promise<Child> =>
      runCommand(await Launcher.start(folder.path), { folder: folder.path, root: "" }, { ...streams, argv, env, cwd });
    const main = await exec(launch.argv, { stdin: container.stdin ?? false, tty: container.tty ?? false });
    return { ...main, exec, signal: (signal) => signalProcess(main.pid, signal) };
  }
  const network = hostNetwork(pod, () => markedProcesses(`${spec.workload.uid}-`));
  return {
    createSandbox: () => Promise.resolve({ network, startContainer }),
    clear: ({ id }) => killMarked(id),
  };
}
