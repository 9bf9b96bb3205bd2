import { writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { makeFolder } from "../../../../host/files.ts";
import { identify, signalProcess } from "../../../../host/process-identity.ts";
import { isExecutable, requireProgram } from "../../../../host/programs.ts";
import type { ApptainerRuntimeSpec, ContainerSpec, Launch } from "../../../protocol/pod-folder.ts";
import { Cgroup } from "../../cgroups/cgroup.ts";
import { JobKills } from "../../cgroups/job-kills.ts";
import { ownOomKills } from "../../cgroups/parents.ts";
import type { ShieldedLauncher, SignalShields } from "../../job/signal-shields.ts";
import { Launcher } from "../../launcher/launcher.ts";
import { AT_FDCWD, CLONE_NEWNS } from "../../launcher/linux.ts";
import { runCommand } from "../../launcher/run-command.ts";
import type { PodState } from "../../pod-state.ts";
import {
  StartError,
  type Child,
  type Instance,
  type RunningContainer,
  type PodNetwork,
  type Sandbox,
  type StreamOptions,
} from "../../runtime.ts";
import type { PodVolumes } from "../../volumes/pod-volumes.ts";
import { hostNetwork } from "../host-network.ts";
import { limitPrivileges } from "./confinement.ts";
import { finishContainerMounts, readInside } from "./container-mounts.ts";
import { containerUser } from "./container-user.ts";
import { enterContainer } from "./enter.ts";
import { enterForeground, removeConsole } from "./foreground.ts";
import { addGpuVariables, driverLibraries, gpuFlags, gpuPrograms } from "./gpus.ts";
import { Namespaces } from "./namespaces.ts";
import { holdTerminationLog, withPodFiles } from "./pod-files.ts";
import { enterPrivateMounts, prepareStage } from "./stage.ts";
import { writtenBytes } from "./written.ts";

function onThisHost(program: string): string {
  return isExecutable(program) ? program : requireProgram(basename(program), `this host has no ${program} either`);
}

export interface SandboxParts {
  pod: PodState;
  programs: ApptainerRuntimeSpec;
  volumes: PodVolumes;
  /** Holds a folder for each run of a container. */
  rootsFolder: string;
  shields: SignalShields | undefined;
}

export function runFolder({ rootsFolder, pod }: SandboxParts, { id }: Instance): string {
  return join(rootsFolder, id.slice(pod.spec.workload.uid.length + 1));
}

/**
 * The containers of one pod. For each, a launcher joins the sandbox, mounts its root and volumes and becomes Apptainer,
 * whose command is a second launcher. That one finishes the container from inside and becomes the pod's command.
 */
export class ApptainerSandbox implements Sandbox {
  readonly network: PodNetwork;
  readonly #parts: SandboxParts;
  /** A job has a cgroup of the scheduler's, if any, and all that runs in it is the pod's. */
  readonly #jobKills = new JobKills(() => (this.#parts.pod.spec.job ? ownOomKills() : 0));
  /** Of the containers that run, by name. */
  readonly #namespaces = new Map<string, Namespaces>();

  constructor(parts: SandboxParts) {
    this.#parts = parts;
    this.network = hostNetwork(parts.pod);
  }

  async startContainer(instance: Instance, launch: Launch): Promise<RunningContainer> {
    const folder = runFolder(this.#parts, instance);
    makeFolder(dirname(this.#parts.rootsFolder), folder);
    const { launcher, shield }: ShieldedLauncher = (await this.#parts.shields?.start(folder)) ?? {
      launcher: await Launcher.start(folder),
    };
    const namespaces = new Namespaces();
    void launcher.exited.then(() => namespaces.close());
    try {
      if (shield) await enterForeground(launcher);
      return { ...(await this.#start(instance, launch, launcher, namespaces)), shield };
    } catch (error) {
      launcher.close();
      await launcher.exited;
      namespaces.close();
      throw error instanceof RangeError ? new StartError(error.message) : error;
    }
  }

  /** Moves a launcher into the namespaces that its container is made from. Gives those of the container that it debugs. */
  async #join(launcher: Launcher, container: ContainerSpec): Promise<Namespaces | undefined> {
    const target = container.target ? this.#namespaces.get(container.target) : undefined;
    if (container.target && !target) throw new Error(`the target container ${container.target} is not running`);
    if (target) await target.admit(launcher).then(() => launcher.call("unshare", CLONE_NEWNS));
    else await enterPrivateMounts(launcher);
    return target;
  }

  async #start(
    instance: Instance,
    launch: Launch,
    launcher: Launcher,
    namespaces: Namespaces,
  ): Promise<RunningContainer> {
    const { programs, volumes, shields } = this.#parts;
    const [apptainer, nsenter] = [onThisHost(programs.apptainer), onThisHost(programs.nsenter)];
    const { spec, folder: podFolder } = this.#parts.pod;
    const { container } = instance;
    const { sandbox: isolation, workingDir: cwd = "/" } = launch;
    if (!isolation) throw new StartError("the container has no image");
    const folder = runFolder(this.#parts, instance);
    const { readOnlyRoot, gpus } = isolation;
    const pod = { folder: podFolder, spec, sharedMemory: volumes.sharedMemory(), readOnlyRoot };
    const mounts = withPodFiles(
      [...volumes.sources(isolation.mounts, container.name), ...gpuPrograms(gpus)],
      pod,
      container,
      folder,
    );

    const target = await this.#join(launcher, container);
    const copying = (reason: string): void => {
      const message = `The container gets a copy of its whole image, which takes time and room: ${reason}`;
      this.#parts.pod.event({ type: "Warning", reason: "CopyingImage", message, container: container.name });
    };
    await prepareStage(launcher, folder, {
      image: isolation.rootfs,
      sources: mounts,
      signal: this.#parts.pod.ending,
      copying,
    });
    if (gpus)
      for (const root of ["rootfs" + driverLibraries, "stage/libs"])
        await launcher.attempt("mkdirat", AT_FDCWD, root, 0o755);
    await enterContainer(launcher, apptainer, folder, gpuFlags(gpus));
    writeFileSync(join(folder, "init.json"), JSON.stringify(identify(launcher.pid) ?? null));
    if (shields) await removeConsole(launcher);
    await finishContainerMounts(launcher, { mounts, hostname: spec.hostname, workingDir: cwd, readOnlyRoot });
    const user = containerUser(
      isolation,
      await readInside(launcher, "/etc/passwd"),
      await readInside(launcher, "/etc/group"),
    );
    await namespaces.seal(launcher, user);
    if (target) await namespaces.shareProcessesOf(target, nsenter, folder);

    const cgroup = new Cgroup(programs.cgroups, instance.id);
    cgroup.create(isolation.limits);
    const env = new Map(launch.env.map(({ name, value }) => [name, value]));
    if (!env.get("HOME")) env.set("HOME", user.home);
    if (gpus) addGpuVariables(gpus, env);
    const run = async (inside: Launcher, argv: string[], streams: StreamOptions): Promise<Child> => {
      try {
        await cgroup.add(inside.pid);
        await inside.call("umask", 0o022);
        await limitPrivileges(inside, isolation.capabilities);
        return await runCommand(inside, { folder, root: namespaces.root }, { ...streams, argv, env, cwd });
      } finally {
        inside.close();
      }
    };
    // Beside a target, the first launcher only waits, until the instance is cleared.
    const first = target ? await namespaces.enter(nsenter, folder) : launcher;
    const terminationLog = holdTerminationLog(folder);
    const streams = { stdin: container.stdin ?? false, tty: container.tty ?? false };
    const main = await run(first, launch.argv, streams).catch((error: unknown) => {
      terminationLog.take();
      throw error;
    });
    const followed = this.#jobKills.follow();
    let [stopped, killedInJob, message] = [false, false, ""];
    const exited = main.exited.then((code) => {
      message = terminationLog.take();
      killedInJob = followed.wasKilled(code, stopped);
      return code;
    });
    this.#namespaces.set(container.name, namespaces);
    void main.exited.then(() => this.#namespaces.delete(container.name));
    return {
      ...main,
      exited,
      kill(): void {
        stopped = true;
        main.kill();
      },
      signal: (signal) => signalProcess(main.pid, signal),
      exec: async (argv, streams) => run(await namespaces.enter(nsenter, folder), argv, streams),
      writtenBytes: () => writtenBytes(folder),
      termination: () => ({ message, outOfMemory: cgroup.ranOutOfMemory() || killedInJob }),
    };
  }
}
