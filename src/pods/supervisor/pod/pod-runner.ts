import { sharedGuard } from "../../../host/guard.ts";
import { removeTree } from "../../../host/remove-tree.ts";
import { deadlineExceeded } from "../../../kube/api/pods.ts";
import type { Usage } from "../../../sdk/provider.ts";
import {
  disruptionOf,
  evictionGraceSeconds,
  failureOf,
  markedEviction,
  markEvicted,
  reserveEvictionMark,
  type Eviction,
} from "../../protocol/eviction.ts";
import type { ContainerSpec } from "../../protocol/pod-folder.ts";
import type { PodState } from "../pod-state.ts";
import type { Runtime, Sandbox } from "../runtime.ts";
import type { PodVolumes } from "../volumes/pod-volumes.ts";
import { ContainerLoop } from "./container-loop.ts";
import type { ContainerRun } from "./container-run.ts";
import { storageMeter } from "./pod-storage.ts";
import { watchLimits } from "./storage-limits.ts";
import { keepVolumes } from "./volume-keeper.ts";

/** The life of one pod: init containers in order, then the others, and sidecars stopped last and in reverse. */
export class PodRunner {
  readonly #pod: PodState;
  readonly #runtime: Runtime;
  readonly #volumes: PodVolumes;
  readonly #guard = sharedGuard();
  readonly #loops = new Map<string, ContainerLoop>();
  readonly #running: Promise<void>[] = [];
  #sandbox: Promise<Sandbox> | undefined;
  #freeing: Promise<void> | undefined;

  constructor(pod: PodState, runtime: Runtime, volumes: PodVolumes) {
    this.#volumes = volumes;
    this.#pod = pod;
    this.#runtime = runtime;
    for (const container of pod.spec.containers) this.#add(container);
  }

  /** Made when it is first needed. After a failure, the next call tries again. */
  sandbox(): Promise<Sandbox> {
    return (this.#sandbox ??= this.#runtime.createSandbox().catch((error: unknown) => {
      this.#sandbox = undefined;
      throw error;
    }));
  }

  /** Throws, in words for the user, unless the container is running. */
  runningContainer(name: string): ContainerRun {
    const run = this.#loops.get(name)?.current;
    if (!run || run.hasExited) throw new Error(`container ${name} is not running`);
    return run;
  }

  /** By container, of those that run. */
  async usage(): Promise<Record<string, Usage>> {
    const usage: Record<string, Usage> = {};
    for (const [name, { current }] of this.#loops)
      if (current) usage[name] = await (current.process.usage?.() ?? current.usage.measure());
    return usage;
  }

  /** Ends the pod for good, and frees what it holds. A pod that is ending anyway is only hurried. */
  evict(eviction: Eviction): void {
    const pod = this.#pod;
    if (!pod.isEnding || pod.suspended) this.#record(eviction);
    pod.stop(evictionGraceSeconds);
    this.#freeing ??= this.#free();
  }

  /** Resolves once nothing runs and that is recorded. */
  async run(cleanUp?: () => Promise<void>): Promise<void> {
    const pod = this.#pod;
    const earlier = pod.status.eviction ?? markedEviction(pod.folder.path);
    if (earlier) {
      this.#record(earlier);
      pod.status.failure = failureOf(earlier);
    } else reserveEvictionMark(pod.folder.path);
    await Promise.all(Array.from(this.#loops.values(), (loop) => loop.recover()));
    if (earlier) this.evict(earlier);
    void this.#enforceLimits();
    if (pod.status.failure) pod.stop(0);
    const ended = new AbortController();
    void keepVolumes(pod, this.#volumes, ended.signal);
    const overdue = this.#enforceDeadline();
    const debugging = this.#runEphemeral();
    const hasWorkLeft = this.#ofKind("regular").some(({ facts }) => !facts.state.terminated);
    if (hasWorkLeft && (await this.#initialize())) await this.#runRegular();
    if (!pod.isEnding) pod.stop(pod.spec.terminationGracePeriodSeconds);
    await debugging;
    await Promise.all(this.#running);
    if (await overdue) pod.status.failure = deadlineExceeded;
    if (pod.status.eviction) pod.status.failure = failureOf(pod.status.eviction);
    ended.abort();
    await this.#freeing;
    // What cannot be cleared now goes with the pod's folder.
    if (!pod.suspended) await this.#volumes.clear().catch(() => {});
    await cleanUp?.();
    await pod.finish();
  }

  #add(container: ContainerSpec): ContainerLoop {
    const mayStop = (loop: ContainerLoop): Promise<void> => this.#turnToStop(loop);
    const loop = new ContainerLoop(container, {
      pod: this.#pod,
      runtime: this.#runtime,
      sandbox: () => this.sandbox(),
      guard: this.#guard,
      mayStop,
    });
    this.#loops.set(container.name, loop);
    return loop;
  }

  #ofKind(...kinds: ContainerSpec["kind"][]): ContainerLoop[] {
    return [...this.#loops.values()].filter(({ spec }) => kinds.includes(spec.kind));
  }

  /** Gives false if the other containers will never start. */
  async #initialize(): Promise<boolean> {
    const pod = this.#pod;
    for (const loop of this.#ofKind("init", "sidecar")) {
      if (loop.spec.kind === "sidecar") {
        this.#running.push(loop.run());
        await pod.changes.until(() => loop.facts.started || pod.isEnding);
      } else {
        await loop.run();
        if (loop.facts.state.terminated?.exitCode !== 0) return false;
      }
    }
    return true;
  }

  async #runRegular(): Promise<void> {
    const pod = this.#pod;
    const running: Promise<void>[] = [];
    for (const loop of this.#ofKind("regular")) {
      running.push(loop.run());
      await pod.changes.until(() => !loop.holdsUpOthers || pod.isEnding);
    }
    await Promise.all(running);
  }

  async #runEphemeral(): Promise<void> {
    const pod = this.#pod;
    const added = (): ContainerSpec | undefined => pod.spec.containers.find(({ name }) => !this.#loops.has(name));
    for (const loop of this.#ofKind("ephemeral")) this.#running.push(loop.run());
    while (!pod.isEnding) {
      const container = added();
      if (container) this.#running.push(this.#add(container).run());
      else await pod.changes.until(() => pod.isEnding || added());
    }
  }

  /** Resolves when the pod begins to end, with whether its deadline was the cause. */
  async #enforceDeadline(): Promise<boolean> {
    const pod = this.#pod;
    const origin = performance.now() - (Date.now() - pod.status.startedAt);
    await pod.changes.until(
      () => pod.isEnding,
      () => origin + (pod.spec.activeDeadlineSeconds ?? Infinity) * 1000,
    );
    if (pod.isEnding) return false;
    pod.event({ type: "Normal", ...deadlineExceeded });
    pod.stop(pod.spec.terminationGracePeriodSeconds);
    return true;
  }

  async #enforceLimits(): Promise<void> {
    const pod = this.#pod;
    const message = await watchLimits(pod, () => storageMeter(pod.folder, this.#volumes, this.#loops));
    if (message === undefined) return;
    pod.event({ type: "Warning", reason: "Evicted", message });
    this.evict({ cause: "limit", message });
  }

  #record(eviction: Eviction): void {
    const pod = this.#pod;
    markEvicted(pod.folder.path, eviction);
    pod.status.eviction = eviction;
    pod.status.disruption ??= disruptionOf(eviction);
    pod.stop(evictionGraceSeconds);
    void pod.save();
  }

  /** Waits for processes alone: on a full disk, a container that was about to start again waits for this very space. */
  async #free(): Promise<void> {
    const pod = this.#pod;
    await pod.changes.until(() => [...this.#loops.values()].every(({ current }) => current?.hasExited ?? true));
    await Promise.allSettled([this.#volumes.clear(), removeTree(pod.folder.work)]);
  }

  #turnToStop(loop: ContainerLoop): Promise<void> {
    if (loop.spec.kind !== "sidecar") return Promise.resolve();
    const sidecars = this.#ofKind("sidecar");
    const first = [...this.#ofKind("init", "regular"), ...sidecars.slice(sidecars.indexOf(loop) + 1)];
    return this.#pod.changes.until(() => first.every(({ isLive }) => !isLive));
  }
}
