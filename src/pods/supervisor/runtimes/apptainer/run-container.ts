import { signalProcess } from "../../../../host/process-identity.ts";
import type { ContainerSpec, Isolation, Launch } from "../../../protocol/pod-folder.ts";
import type { Cgroup } from "../../cgroups/cgroup.ts";
import type { JobKills } from "../../cgroups/job-kills.ts";
import { givenFd, Launcher } from "../../launcher/launcher.ts";
import { CLONE_NEWCGROUP, F_SETFD } from "../../launcher/linux.ts";
import { runCommand } from "../../launcher/run-command.ts";
import type { Child, RunningContainer, StreamOptions } from "../../runtime.ts";
import { limitPrivileges } from "./confinement.ts";
import type { ContainerUser } from "./container-user.ts";
import { applyEnvScripts } from "./env-scripts.ts";
import { addGpuVariables } from "./gpus.ts";
import type { Namespaces } from "./namespaces.ts";
import type { OneIdentity } from "./one-identity/one-identity.ts";
import { holdTerminationLog } from "./pod-files.ts";
import { applyProfile } from "./seccomp.ts";
import { becomeUser } from "./users/become-user.ts";
import { writtenBytes } from "./written.ts";

/** A container in which nothing runs yet. */
export interface SetUp {
  folder: string;
  isolation: Isolation;
  cgroup: Cgroup;
  user: ContainerUser;
}

interface Surroundings extends SetUp {
  namespaces: Namespaces;
  /** Undefined if it has several users. */
  identity: OneIdentity | undefined;
  jobKills: JobKills;
  gpus: readonly number[] | undefined;
  keepsGivenFd: boolean;
}

/** Turns a launcher that is inside into the container's command. Each exec is confined as that is. */
export async function runContainer(
  first: Launcher,
  { stdin = false, tty = false }: ContainerSpec,
  launch: Launch,
  { folder, isolation, cgroup, user, namespaces, identity, jobKills, gpus, keepsGivenFd }: Surroundings,
): Promise<RunningContainer> {
  const env = new Map(launch.env.map(({ name, value }) => [name, value]));
  if (!env.get("HOME")) env.set("HOME", user.home);
  if (isolation.gpus) addGpuVariables(isolation.gpus, env, gpus);

  async function run(inside: Launcher, argv: string[], streams: StreamOptions): Promise<Child> {
    try {
      await cgroup.add(inside.pid);
      // As under containerd. Programs look for their cgroup of version 2 by its path from the mount.
      if (cgroup.isUnified) await inside.call("unshare", CLONE_NEWCGROUP);
      await inside.call("umask", 0o022);
      await limitPrivileges(inside, isolation.capabilities, !identity && isolation.escalates === true);
      const exemptions = (await identity?.attend(inside, folder, user, isolation.capabilities)) ?? [];
      const confine = async (): Promise<void> => {
        if (keepsGivenFd && inside === first) await inside.call("fcntl", givenFd, F_SETFD, 0);
        if (!identity) await becomeUser(inside, user, isolation.capabilities, streams);
        await applyProfile(inside, isolation.seccomp, exemptions);
      };
      const command = { ...streams, argv, env, cwd: launch.workingDir ?? "/", confine };
      return await runCommand(inside, { folder, root: namespaces.root }, command);
    } finally {
      inside.close();
    }
  }

  const exec: RunningContainer["exec"] = async (argv, streams) =>
    run(await namespaces.enter(await Launcher.start(folder)), argv, streams);
  if (isolation.envScripts)
    await applyEnvScripts((argv) => exec(argv, { stdin: false, tty: false }), env, isolation.envScripts.ofThePod);

  const terminationLog = holdTerminationLog(folder);
  const main = await run(first, launch.argv, { stdin, tty }).catch((error: unknown) => {
    terminationLog.take();
    throw error;
  });
  const followed = jobKills.follow();
  let [stopped, killedInJob, message] = [false, false, ""];
  const exited = main.exited.then(async (code) => {
    message = terminationLog.take();
    killedInJob = followed.wasKilled(code, stopped);
    await namespaces.endProcesses();
    return code;
  });
  return {
    ...main,
    exited,
    kill(): void {
      stopped = true;
      main.kill();
    },
    signal: (signal) => signalProcess(main.pid, signal),
    exec,
    setLimits: cgroup.enforcesAll ? (limits) => cgroup.resize(limits, () => namespaces.members) : undefined,
    writtenBytes: () => writtenBytes(folder),
    termination: () => ({ message, outOfMemory: cgroup.ranOutOfMemory() || killedInJob }),
  };
}
