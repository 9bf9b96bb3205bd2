import { dirname, join } from "node:path";
import { sleep } from "../../../../async/time.ts";
import { makeFolder, readTail } from "../../../../host/files.ts";
import { isAlive, signalProcess, type ProcessIdentity } from "../../../../host/process-identity.ts";
import { removeTree } from "../../../../host/remove-tree.ts";
import { Cgroup } from "../../cgroups/cgroup.ts";
import type { Instance, Runtime, Sandbox } from "../../runtime.ts";
import { useOwnGroup } from "./root/own-group.ts";
import { ApptainerSandbox, runFolder, type SandboxParts } from "./sandbox.ts";
import { podUsers } from "./users/pod-users.ts";

/** Runs each container under Apptainer, without root. */
export function apptainerRuntime(parts: SandboxParts): Runtime {
  return {
    async createSandbox(): Promise<Sandbox> {
      makeFolder(dirname(parts.rootsFolder), parts.rootsFolder);
      useOwnGroup(parts.rootsFolder);
      return new ApptainerSandbox(parts, await podUsers(parts.pod, parts.programs, parts.rootsFolder));
    },
    /** When the first process of a PID namespace is gone, so are all the others. */
    async clear(instance: Instance): Promise<void> {
      const folder = runFolder(parts, instance);
      // This must not throw on a stale mount, or the container's exit code would go with the supervisor.
      const recorded = readTail(join(folder, "init.json"), 1024);
      const init = recorded.endsWith("}") ? (JSON.parse(recorded) as ProcessIdentity) : undefined;
      for (; init && isAlive(init); await sleep(10)) signalProcess(init.pid, "SIGKILL");
      await new Cgroup(parts.programs.cgroups, instance.id).remove();
      // What cannot be removed now goes with the pod.
      await removeTree(folder).catch(() => {});
    },
  };
}
