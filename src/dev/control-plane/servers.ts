import { Daemon, type DaemonSpec } from "../daemon.ts";
import type { Component, ComponentName } from "./components.ts";
import type { ClusterFolder } from "./folder.ts";
import { probe } from "./health.ts";

/** A server needs those of the stages before its own. They start in this order, and stop in the reverse. */
const stages: ComponentName[][] = [["etcd"], ["apiServer"], ["scheduler", "controllerManager"]];

function specOf({ program, args, graceMs, health }: Component, path: string): DaemonSpec {
  return {
    name: program,
    command: [path, ...args],
    // The user's ETCD_* and proxy variables are not for these servers. etcd 3.4 starts on Arm only when told to.
    env: program === "etcd" && process.arch === "arm64" ? { ETCD_UNSUPPORTED_ARCH: "arm64" } : {},
    graceMs,
    isReady: (signal) => probe(health, signal).then((waiting) => (waiting ? { waiting } : { done: true })),
  };
}

/** The servers of one control plane, on one set of ports. */
export class Servers {
  /** Resolves when the first server dies that was not stopped. */
  readonly failure: Promise<Error>;
  readonly #folder: ClusterFolder;
  readonly #components: Record<ComponentName, Component>;
  readonly #paths: Record<Component["program"], string>;
  readonly #running = new Map<ComponentName, Daemon>();
  readonly #stopped = new AbortController();
  #fail: (error: Error) => void = () => {};

  constructor(
    folder: ClusterFolder,
    components: Record<ComponentName, Component>,
    paths: Record<Component["program"], string>,
  ) {
    this.#folder = folder;
    this.#components = components;
    this.#paths = paths;
    this.failure = new Promise((resolve) => (this.#fail = resolve));
  }

  /** Resolves once all are ready. On any failure, or an abort, none is left running. */
  async startAll(names: ComponentName[], signal: AbortSignal | undefined): Promise<void> {
    signal?.throwIfAborted();
    const abort = (): void => this.#stopped.abort(signal?.reason);
    signal?.addEventListener("abort", abort);
    try {
      for (const stage of stages) {
        const started = Promise.all(stage.filter((name) => names.includes(name)).map((name) => this.start(name)));
        const death = await Promise.race([started, this.failure]);
        if (death instanceof Error) throw death;
      }
    } catch (error) {
      await this.stopAll();
      throw error;
    } finally {
      signal?.removeEventListener("abort", abort);
    }
  }

  async start(name: ComponentName): Promise<void> {
    this.#stopped.signal.throwIfAborted();
    let server = this.#running.get(name);
    if (!server || server.hasEnded) {
      const component = this.#components[name];
      server = new Daemon(specOf(component, this.#paths[component.program]), this.#folder, this.#fail);
      this.#running.set(name, server);
    }
    await server.ready(this.#stopped.signal);
  }

  async stop(name: ComponentName): Promise<void> {
    await this.#running.get(name)?.stop();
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

  async stopAll(): Promise<void> {
    this.#stopped.abort(new Error("the control plane has been stopped"));
    for (const stage of stages.toReversed()) await Promise.all(stage.map((name) => this.stop(name)));
  }

  pidOf(name: ComponentName): number | undefined {
    return this.#running.get(name)?.pid;
  }
}
