import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { makeFolder } from "../../../../host/files.ts";
import { sharedGuard, type Guard } from "../../../../host/guard.ts";
import { identify } from "../../../../host/process-identity.ts";
import type { ApptainerRuntimeSpec, ContainerSpec, Launch } from "../../../protocol/pod-folder.ts";
import { Cgroup } from "../../cgroups/cgroup.ts";
import { JobKills } from "../../cgroups/job-kills.ts";
import { ownOomKills } from "../../cgroups/parents.ts";
import type { ShieldedLauncher, SignalShields } from "../../job/signal-shields.ts";
import { Launcher } from "../../launcher/launcher.ts";
import { AT_FDCWD, CLONE_NEWNS, MS_BIND, MS_NODEV, MS_REMOUNT } from "../../launcher/linux.ts";
import type { Ids } from "../../launcher/user-namespace.ts";
import type { JobRouter } from "../../network/job-router.ts";
import { ownNetwork } from "../../network/own-network.ts";
import { onThisHost } from "../../on-this-host.ts";
import type { PodState } from "../../pod-state.ts";
import { StartError, type Instance, type RunningContainer, type PodNetwork, type Sandbox } from "../../runtime.ts";
import { withFileVariables } from "../../volumes/env-file.ts";
import type { PodVolumes } from "../../volumes/pod-volumes.ts";
import { hostNetwork, noteOwner } from "../host-network.ts";
import { finishContainerMounts, readInside } from "./container-mounts.ts";
import { containerUser } from "./container-user.ts";
import { enterContainer } from "./enter.ts";
import { driverLibraries, gpuFlags, gpuPrograms } from "./gpus.ts";
import { showOwnLinks } from "./kernel-files.ts";
import { Namespaces } from "./namespaces.ts";
import { OneIdentity } from "./one-identity/one-identity.ts";
import { withPodFiles } from "./pod-files.ts";
import type { PodNamespaces, ProcessNamespace } from "./pod-namespaces.ts";
import type { SharedTrees } from "./root/shared-trees.ts";
import { runContainer, type SetUp } from "./run-container.ts";
import { prepareStage } from "./stage.ts";
import { fitsWithin } from "./users/become-user.ts";
import type { PodUsers } from "./users/pod-users.ts";

export interface SandboxParts {
  pod: PodState;
  programs: ApptainerRuntimeSpec;
  volumes: PodVolumes;
  /** Holds a folder for each run of a container. */
  rootsFolder: string;
  shields?: SignalShields;
  /** Default: one of the pod's own. */
  router?: JobRouter;
  trees?: SharedTrees;
  /** Those of the job's GPUs that are the pod's, by their places. Default: all. */
  gpus?: readonly number[];
  /** For a rank: a descriptor that its command gets as `givenFd`, and ids in the place of its own. */
  task?: { fd?: number; ids?: Ids };
}

/** A job has a cgroup of the scheduler's, if any, and all of its pods' containers are in that. */
const killsInJob = new JobKills(ownOomKills);

export function runFolder({ rootsFolder, pod }: SandboxParts, { id }: Instance): string {
  return join(rootsFolder, id.slice(pod.spec.workload.uid.length + 1));
}

/**
 * The containers of one pod. For each, a launcher joins the pod's namespaces, mounts its root and volumes and becomes
 * Apptainer, whose command is a second launcher. That one finishes the container from inside and becomes the pod's command.
 */
export class ApptainerSandbox implements Sandbox {
  readonly network: PodNetwork;
  readonly #parts: SandboxParts;
  readonly #shared: PodNamespaces;
  readonly #identity: OneIdentity;
  readonly #whyOne: string | undefined;
  /** A process that changes its user is no longer ended by the death of its parent. */
  readonly #guard: Guard | undefined;
  readonly #jobKills: JobKills;
  /** Of the containers that run, by name. */
  readonly #namespaces = new Map<string, Namespaces>();

  constructor(parts: SandboxParts, { namespaces, whyOne }: PodUsers) {
    this.#parts = parts;
    this.#shared = namespaces;
    this.#whyOne = whyOne;
    this.#jobKills = parts.pod.spec.job ? killsInJob : new JobKills(() => 0);
    this.#guard = namespaces.ids && sharedGuard();
    this.#identity = new OneIdentity((event) => parts.pod.event(event));
    const { network, ids } = namespaces;
    this.network = network ? ownNetwork(parts, network, ids) : hostNetwork(parts.pod);
  }

  async startContainer(instance: Instance, planned: Launch): Promise<RunningContainer> {
    const { volumes, rootsFolder, pod } = this.#parts;
    const { ids } = this.#shared;
    // It comes up while the container is put together.
    const networkReady = this.network.ready();
    networkReady.catch(() => {});
    if (ids) await volumes.useIds(ids, pod.spec.fsGroup, pod.ending);
    const launch = withFileVariables(planned, (variable) => volumes.fileValue(variable));
    const folder = runFolder(this.#parts, instance);
    makeFolder(dirname(rootsFolder), folder);
    const processes = await this.#processesFor(instance.container, folder);
    // Among others' processes the command enters as an exec does, and this launcher only holds the container's mounts.
    const holder = await this.#launcher(folder, !processes);
    const { launcher } = holder;
    const namespaces = new Namespaces(this.#shared, folder);
    void launcher.exited.then(() => namespaces.close());
    let first = holder;
    try {
      const setUp = await this.#setUp(instance, launch, launcher);
      await holder.adopt?.();
      const several = setUp.hasOwners && ids && fitsWithin(ids, setUp.user) ? ids : undefined;
      if (!several) {
        const why = setUp.hasOwners ? "has an id beyond the subordinate ones" : "has a root without owners";
        this.#identity.reason = this.#whyOne ?? `its container ${instance.container.name} ${why}`;
        if (setUp.isolation.groups?.length) this.#identity.tell();
      }
      await namespaces.seal(launcher, several ?? setUp.user);
      if (processes) {
        await namespaces.moveTo(processes);
        first = await this.#launcher(folder, true);
        await namespaces.enter(first.launcher);
      }
      await networkReady;
      this.#guard?.cover(first.launcher);
      const services = { identity: several ? undefined : this.#identity, jobKills: this.#jobKills };
      const main = await runContainer(first.launcher, instance.container, launch, {
        ...setUp,
        ...services,
        namespaces,
        gpus: this.#parts.gpus,
        keepsGivenFd: this.#parts.task?.fd !== undefined,
      });
      this.#namespaces.set(instance.container.name, namespaces);
      void main.exited.then(() => this.#namespaces.delete(instance.container.name));
      return { ...main, shield: first.shield };
    } catch (error) {
      first.launcher.close();
      launcher.close();
      await launcher.exited;
      namespaces.close();
      throw error instanceof RangeError ? new StartError(error.message) : error;
    }
  }

  async #launcher(folder: string, isCommand: boolean): Promise<Partial<ShieldedLauncher> & { launcher: Launcher }> {
    const { shields, task, pod } = this.#parts;
    const fd = isCommand ? task?.fd : undefined;
    const started =
      shields && isCommand ? await shields.start(folder, fd) : { launcher: await Launcher.start(folder, fd) };
    noteOwner(started.launcher.spawned, pod);
    return started;
  }

  /** The process namespace that a container joins, unless it has one of its own. */
  async #processesFor({ target }: ContainerSpec, folder: string): Promise<ProcessNamespace | undefined> {
    if (this.#parts.pod.spec.shareProcessNamespace) return this.#shared.processes(folder);
    const debugged = target ? this.#namespaces.get(target) : undefined;
    if (target && !debugged) throw new Error(`the target container ${target} is not running`);
    return debugged?.processes;
  }

  /** Takes the launcher into the container, and finishes its mounts. */
  async #setUp(instance: Instance, launch: Launch, launcher: Launcher): Promise<SetUp & { hasOwners: boolean }> {
    const { programs, volumes, pod, trees } = this.#parts;
    const { container } = instance;
    const { sandbox: isolation, workingDir = "/" } = launch;
    if (!isolation) throw new StartError("the container has no image");
    const folder = runFolder(this.#parts, instance);
    const { readOnlyRoot, gpus, imageVolumes = [] } = isolation;
    const { devices = [] } = programs;
    const mounts = withPodFiles(
      [...volumes.sources(isolation.mounts, container.name), ...gpuPrograms(gpus)],
      { folder: pod.folder, spec: pod.spec, sharedMemory: volumes.sharedMemory(), readOnlyRoot, devices },
      container,
      folder,
    );

    await this.#shared.admit(launcher);
    await launcher.call("unshare", CLONE_NEWNS);
    if (this.#shared.network) await showOwnLinks(launcher, folder);
    const copying = (reason: string): void => {
      const message = `The container gets a copy of its whole image, which takes time and room: ${reason}`;
      pod.event({ type: "Warning", reason: "CopyingImage", message, container: container.name });
    };
    const treesOf = trees && ((layer: string): string => trees.hold(layer, pod.left));
    const stage = { image: isolation, pod: this.#shared, sources: mounts, signal: pod.ending, copying, treesOf };
    const hasOwners = await prepareStage(launcher, folder, stage);
    if (gpus)
      for (const root of ["rootfs" + driverLibraries, "stage/libs"])
        await launcher.attempt("mkdirat", AT_FDCWD, root, 0o755);
    await enterContainer(launcher, onThisHost(programs.apptainer), folder, {
      flags: gpuFlags(gpus),
      severalUsers: hasOwners,
    });
    writeFileSync(join(folder, "init.json"), JSON.stringify(identify(launcher.pid) ?? null));
    // Apptainer has mounted it nosuid.
    if (hasOwners) await launcher.call("mount", 0, "/", 0, MS_REMOUNT | MS_BIND | MS_NODEV);
    const cgroup = new Cgroup(programs.cgroups, instance.id);
    cgroup.limit(isolation.limits);
    const { hostname } = pod.spec;
    await finishContainerMounts(launcher, {
      mounts,
      hostname,
      workingDir,
      readOnlyRoot,
      imageVolumes,
      cgroups: cgroup.hierarchies,
    });
    const user = containerUser(
      isolation,
      await readInside(launcher, "/etc/passwd"),
      await readInside(launcher, "/etc/group"),
    );
    return { folder, isolation, cgroup, user: { ...user, ...this.#parts.task?.ids }, hasOwners };
  }
}
