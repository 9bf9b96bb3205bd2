import { writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { sleep } from "../../../../async/time.ts";
import { makeFolder, readTail } from "../../../../host/files.ts";
import { identify, isAlive, signalProcess, type ProcessIdentity } from "../../../../host/process-identity.ts";
import { isExecutable, requireProgram } from "../../../../host/programs.ts";
import { removeTree } from "../../../../host/remove-tree.ts";
import type { ApptainerRuntimeSpec, Launch } from "../../../protocol/pod-folder.ts";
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
  type Runtime,
  type StreamOptions,
} from "../../runtime.ts";
import type { PodVolumes } from "../../volumes/pod-volumes.ts";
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

/**
 * Runs each container under Apptainer, without root. A launcher mounts its root and volumes and becomes Apptainer,
 * whose command is a second launcher. That one finishes the container from inside and becomes the pod's command.
 */
export class ApptainerRuntime implements Runtime {
  readonly #pod: PodState;
  readonly #programs: ApptainerRuntimeSpec;
  readonly #volumes: PodVolumes;
  readonly #rootsFolder: string;
  readonly #shields: SignalShields | undefined;
  /** A job has a cgroup of the scheduler's, if any, and all that runs in it is the pod's. */
  readonly #jobKills = new JobKills(() => (this.#pod.spec.job ? ownOomKills() : 0));
  /** Of the containers that run, by name. */
  readonly #namespaces = new Map<string, Namespaces>();

  constructor(
    pod: PodState,
    programs: ApptainerRuntimeSpec,
    volumes: PodVolumes,
    rootsFolder: string,
    shields?: SignalShields,
  ) {
    this.#shields = shields;
    this.#rootsFolder = rootsFolder;
    this.#pod = pod;
    this.#programs = programs;
    this.#volumes = volumes;
  }

  async start(instance: Instance, launch: Launch): Promise<RunningContainer> {
    const folder = this.#folderOf(instance);
    makeFolder(dirname(this.#rootsFolder), folder);
    const { launcher, shield }: ShieldedLauncher = (await this.#shields?.start(folder)) ?? {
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

  /** When the first process of a PID namespace is gone, so are all the others. */
  async clear(instance: Instance): Promise<void> {
    const folder = this.#folderOf(instance);
    // This must not throw on a stale mount, or the container's exit code would go with the supervisor.
    const recorded = readTail(join(folder, "init.json"), 1024);
    const init = recorded.endsWith("}") ? (JSON.parse(recorded) as ProcessIdentity) : undefined;
    for (; init && isAlive(init); await sleep(10)) signalProcess(init.pid, "SIGKILL");
    await new Cgroup(this.#programs.cgroups, instance.id).remove();
    // What cannot be removed now goes with the pod.
    await removeTree(folder).catch(() => {});
  }

  #folderOf({ id }: Instance): string {
    return join(this.#rootsFolder, id.slice(this.#pod.spec.workload.uid.length + 1));
  }

  async #start(
    instance: Instance,
    launch: Launch,
    launcher: Launcher,
    namespaces: Namespaces,
  ): Promise<RunningContainer> {
    const { cgroups } = this.#programs;
    const [apptainer, nsenter] = [onThisHost(this.#programs.apptainer), onThisHost(this.#programs.nsenter)];
    const { spec, folder: podFolder } = this.#pod;
    const { container } = instance;
    const { sandbox, workingDir: cwd = "/" } = launch;
    if (!sandbox) throw new StartError("the container has no image");
    const folder = this.#folderOf(instance);
    const { readOnlyRoot, gpus } = sandbox;
    const pod = { folder: podFolder, spec, sharedMemory: this.#volumes.sharedMemory(), readOnlyRoot };
    const mounts = withPodFiles(
      [...this.#volumes.sources(sandbox.mounts, container.name), ...gpuPrograms(gpus)],
      pod,
      container,
      folder,
    );

    const target = container.target ? this.#namespaces.get(container.target) : undefined;
    if (container.target && !target) throw new Error(`the target container ${container.target} is not running`);
    if (target) await target.admit(launcher).then(() => launcher.call("unshare", CLONE_NEWNS));
    else await enterPrivateMounts(launcher);
    const copying = (reason: string): void => {
      const message = `The container gets a copy of its whole image, which takes time and room: ${reason}`;
      this.#pod.event({ type: "Warning", reason: "CopyingImage", message, container: container.name });
    };
    await prepareStage(launcher, folder, { image: sandbox.rootfs, sources: mounts, signal: this.#pod.ending, copying });
    if (gpus)
      for (const root of ["rootfs" + driverLibraries, "stage/libs"])
        await launcher.attempt("mkdirat", AT_FDCWD, root, 0o755);
    await enterContainer(launcher, apptainer, folder, gpuFlags(gpus));
    writeFileSync(join(folder, "init.json"), JSON.stringify(identify(launcher.pid) ?? null));
    if (this.#shields) await removeConsole(launcher);
    await finishContainerMounts(launcher, { mounts, hostname: spec.hostname, workingDir: cwd, readOnlyRoot });
    const user = containerUser(
      sandbox,
      await readInside(launcher, "/etc/passwd"),
      await readInside(launcher, "/etc/group"),
    );
    await namespaces.seal(launcher, user);
    if (target) await namespaces.shareProcessesOf(target, nsenter, folder);

    const cgroup = new Cgroup(cgroups, instance.id);
    cgroup.create(sandbox.limits);
    const env = new Map(launch.env.map(({ name, value }) => [name, value]));
    if (!env.get("HOME")) env.set("HOME", user.home);
    if (gpus) addGpuVariables(gpus, env);
    const run = async (inside: Launcher, argv: string[], streams: StreamOptions): Promise<Child> => {
      try {
        await cgroup.add(inside.pid);
        await inside.call("umask", 0o022);
        await limitPrivileges(inside, sandbox.capabilities);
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
    const suspect = this.#jobKills.follow();
    let [stopped, killedInJob, message] = [false, false, ""];
    const exited = main.exited.then((code) => {
      message = terminationLog.take();
      killedInJob = suspect.wasKilled(code, stopped);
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
