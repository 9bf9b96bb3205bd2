import { DaemonGroup } from "../daemon-group.ts";
import type { Component, ComponentName } from "./components.ts";
import type { ClusterFolder } from "./folder.ts";
import { probe } from "./health.ts";

/** A server needs those of the stages before its own. They start in this order, and stop in the reverse. */
const stages: ComponentName[][] = [["etcd"], ["apiServer"], ["scheduler", "controllerManager"]];

/** The servers of one control plane, on one set of ports. */
export class Servers extends DaemonGroup {
  readonly #folder: ClusterFolder;
  readonly #components: Record<ComponentName, Component>;
  readonly #paths: Record<Component["program"], string>;

  constructor(
    folder: ClusterFolder,
    components: Record<ComponentName, Component>,
    paths: Record<Component["program"], string>,
  ) {
    super();
    this.#folder = folder;
    this.#components = components;
    this.#paths = paths;
  }

  /** Resolves once all are ready. On any failure, or an abort, none is left running. */
  async startAll(names: ComponentName[], signal: AbortSignal | undefined): Promise<void> {
    try {
      await this.startUp(signal, async () => {
        for (const stage of stages)
          await Promise.all(stage.filter((name) => names.includes(name)).map((name) => this.start(name)));
      });
    } catch (error) {
      await this.stopAll();
      throw error;
    }
  }

  start(name: ComponentName): Promise<void> {
    const { program, args, graceMs, health } = this.#components[name];
    return this.run(name, {
      name: program,
      command: [this.#paths[program], ...args],
      folder: this.#folder.path(),
      // The user's ETCD_* and proxy variables are not for these servers. etcd 3.4 starts on Arm only when told to.
      env: program === "etcd" && process.arch === "arm64" ? { ETCD_UNSUPPORTED_ARCH: "arm64" } : {},
      graceMs,
      isReady: (signal) => probe(health, signal).then((waiting) => (waiting ? { waiting } : { done: true })),
    });
  }

  /** Stops those of the servers that run, and starts them again after `act`. */
  async whileStopped(names: ComponentName[], act: () => void): Promise<void> {
    const running = stages.map((stage) => stage.filter((name) => names.includes(name) && this.pidOf(name)));
    for (const stage of running.toReversed()) await Promise.all(stage.map((name) => this.stop(name)));
    try {
      act();
    } finally {
      for (const stage of running) await Promise.all(stage.map((name) => this.start(name)));
    }
  }

  stopAll(): Promise<void> {
    return this.close("the control plane has been stopped", stages.toReversed());
  }
}
