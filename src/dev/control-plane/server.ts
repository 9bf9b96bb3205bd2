import { sleep } from "../../kube/time.ts";
import { spawnGuarded, type GuardedProcess } from "../guarded-process.ts";
import type { Component } from "./components.ts";
import type { ClusterFolder } from "./folder.ts";
import { probe } from "./health.ts";
import { LogFile } from "./log-file.ts";

const readyWithinMs = 150_000;

/** A server ended because something bound its port between our look and its start. */
export class PortTakenError extends Error {
  override readonly name = "PortTakenError";
}

/** One run of one server of the control plane. */
export class Server {
  readonly #component: Component;
  readonly #log: LogFile;
  readonly #process: GuardedProcess;
  readonly #closed: Promise<void>;
  readonly #over = new AbortController();
  #stopping = false;

  /** `onDeath` is called if the server ends without having been stopped. */
  constructor(path: string, component: Component, folder: ClusterFolder, onDeath: (error: Error) => void) {
    this.#component = component;
    this.#log = new LogFile(folder.path("logs", `${component.program}.log`));
    // The user's ETCD_* and proxy variables are not for these servers. etcd 3.4 starts on Arm only when told to.
    const env = component.program === "etcd" && process.arch === "arm64" ? { ETCD_UNSUPPORTED_ARCH: "arm64" } : {};
    this.#process = spawnGuarded(path, component.args, { env, output: this.#log.fd, cwd: folder.path() });
    this.#closed = this.#process.ended.then(({ how }) => {
      const error = this.#error(`ended with ${how}`);
      this.#log.close();
      this.#over.abort(error);
      if (!this.#stopping) onDeath(error);
    });
  }

  get pid(): number | undefined {
    return this.#process.pid;
  }

  get hasEnded(): boolean {
    return this.#over.signal.aborted;
  }

  async ready(signal: AbortSignal): Promise<void> {
    const over = this.#over.signal;
    const deadline = performance.now() + readyWithinMs;
    for (;;) {
      const problem = await probe(this.#component.health, signal);
      over.throwIfAborted();
      signal.throwIfAborted();
      if (problem === undefined) return;
      if (performance.now() > deadline) throw this.#error(`is not ready after ${readyWithinMs / 1000} s (${problem})`);
      await sleep(100, over);
    }
  }

  async stop(): Promise<void> {
    this.#stopping = true;
    if (this.#component.graceMs > 0) {
      this.#process.kill("SIGTERM");
      await sleep(this.#component.graceMs, this.#over.signal);
    }
    this.#process.kill("SIGKILL");
    await this.#closed;
  }

  #error(what: string): Error {
    const tail = this.#log.tail(10);
    const message = `${this.#component.program} ${what}. The end of ${this.#log.path}:\n${tail}`;
    return tail.includes("address already in use") ? new PortTakenError(message) : new Error(message);
  }
}
