import { childController } from "../../../async/abort.ts";
import { inSeconds } from "../../../async/changes.ts";
import { runAction, type ActionTarget } from "../../../probes/actions.ts";
import { restartMessage, watchProbes } from "../../../probes/prober.ts";
import type { PodEvent } from "../../../sdk/provider.ts";
import type { ContainerSpec, Launch } from "../../protocol/pod-folder.ts";
import type { LogStream, LogWriter } from "../logs/log-writer.ts";
import type { PodState } from "../pod-state.ts";
import type { PodNetwork, RunningContainer } from "../runtime.ts";
import { drainOutput } from "../runtimes/output.ts";
import { UsageMeter } from "../stats/usage-meter.ts";
import { execAction } from "./exec-action.ts";
import { followResizes } from "./resize.ts";
import { handles } from "./signal-handlers.ts";

/** What a container has between SIGTERM and SIGKILL even when its hook has used up the grace period. */
const shortestGraceSeconds = 2;

export interface RunOptions {
  pod: PodState;
  /** As it was when this run began. */
  container: ContainerSpec;
  launch: Launch;
  network: PodNetwork;
  process: RunningContainer;
  log: LogWriter;
  /** Resolves when a sidecar's turn to stop has come. */
  mayStop(): Promise<void>;
  report: (health: { started: boolean; ready: boolean }) => void;
  resized: (resources: ContainerSpec["resources"]) => void;
}

export interface Attachment {
  output(stream: LogStream, chunk: Buffer): void;
}

/** One run of a container, from its first output to its exit: hooks, probes, and the way that it is stopped. */
export class ContainerRun {
  readonly process: RunningContainer;
  readonly container: ContainerSpec;
  readonly usage = new UsageMeter();
  readonly attachments = new Set<Attachment>();
  /** It was stopped for a failed probe, which makes even an exit with 0 a reason to restart. */
  unhealthy = false;
  /** It was stopped to be started with new resources. */
  outgrown = false;
  /** Resolves soon after its exit, whatever else holds its pipes, once its last output has been passed on. */
  readonly outputEnded: Promise<void>;
  readonly #options: RunOptions;
  readonly #target: ActionTarget;
  readonly #alive = childController();
  /** Ends the probes that could stop it, once it is stopping anyway. */
  readonly #wanted = childController(this.#alive.signal);
  #killAt = Infinity;

  constructor(options: RunOptions) {
    const { pod, container, network, process, log } = options;
    this.#options = options;
    this.process = process;
    this.container = container;
    this.usage.include(process);
    this.#target = {
      exec: (argv, signal) => execAction(process, [...argv], signal),
      podIP: network.podIP(),
      connect: network.connect,
      ports: container.ports ?? [],
    };
    for (const stream of ["stdout", "stderr"] as const) {
      process[stream]?.on("data", (chunk: Buffer) => {
        log.write(stream, chunk);
        for (const attachment of this.attachments) attachment.output(stream, chunk);
      });
    }
    this.outputEnded = process.exited.then(() => {
      this.#alive.abort();
      pod.changes.notify();
      return drainOutput(process);
    });
  }

  get hasExited(): boolean {
    return this.#alive.signal.aborted;
  }

  /** Resolves with the exit code. */
  async supervise(): Promise<number> {
    const stopping = this.#stopWhenDue();
    const { pod, container, process, resized } = this.#options;
    void followResizes(pod, container, process, this.#wanted.signal, resized).then((needsRestart) => {
      if (!needsRestart) return;
      this.#event("Normal", "Killing", `Container ${container.name} resize requires restart`);
      this.outgrown = true;
      this.#stopWithin();
    });
    if (await this.#postStart()) void this.#probe();
    await stopping;
    return this.process.exited;
  }

  #event(type: PodEvent["type"], reason: string, message: string): void {
    this.#options.pod.event({ type, reason, message, container: this.container.name });
  }

  #stopWithin(seconds = this.#options.pod.spec.terminationGracePeriodSeconds): void {
    this.#killAt = Math.min(this.#killAt, inSeconds(seconds));
    this.#options.pod.changes.notify();
  }

  async #postStart(): Promise<boolean> {
    const hook = this.container.lifecycle?.postStart;
    try {
      if (hook) await runAction(hook, this.#target, { purpose: "hook", signal: this.#wanted.signal });
      return true;
    } catch {
      if (this.#wanted.signal.aborted) return false;
      // As on a kubelet, a hook's output stays out of events: it may hold secrets.
      this.#event("Warning", "FailedPostStartHook", "PostStartHook failed");
      this.#event("Normal", "Killing", "FailedPostStartHook");
      this.#stopWithin();
      return false;
    }
  }

  #probe(): Promise<void> {
    const { probes, name } = this.container;
    return watchProbes({
      probes,
      run: (probe, options) => runAction(probe, this.#target, options),
      alive: this.#alive.signal,
      wanted: this.#wanted.signal,
      report: this.#options.report,
      fail: (kind) => {
        this.#event("Normal", "Killing", restartMessage(name, kind));
        this.unhealthy = true;
        this.#stopWithin(probes[kind]?.terminationGracePeriodSeconds);
      },
      warn: (reason, message) => this.#event("Warning", reason, message),
    });
  }

  async #stopWhenDue(): Promise<void> {
    const { pod } = this.#options;
    const { changes } = pod;
    const { name, image, lifecycle } = this.container;
    const outdated = (): boolean => pod.spec.containers.some((other) => other.name === name && other.image !== image);
    await changes.until(() => this.hasExited || pod.isEnding || this.#killAt < Infinity || outdated());
    if (this.hasExited) return;
    this.#wanted.abort();
    if (!pod.isEnding && this.#killAt === Infinity) {
      this.#event("Normal", "Killing", `Container ${name} definition changed, will be restarted`);
      this.#stopWithin();
    }

    const killAt = (): number => Math.min(this.#killAt, pod.killAt ?? Infinity);
    const hadSigterm = await this.process.shield?.((killAt() - performance.now()) / 1000);
    const withinGrace = async (step: Promise<void>): Promise<void> => {
      let done = false;
      void step.then(() => {
        done = true;
        changes.notify();
      });
      await changes.until(() => done || this.hasExited, killAt);
    };
    if (lifecycle?.preStop && killAt() > performance.now()) await withinGrace(this.#preStop());
    if (pod.isEnding) await withinGrace(this.#options.mayStop());
    if (this.hasExited) return;

    const { stopSignal = "SIGTERM" } = this.#options.launch;
    // A first process gets only the signals that it handles.
    const isTold = hadSigterm && (stopSignal === "SIGTERM" || handles(this.process.pid, "SIGTERM"));
    if (!isTold) this.process.signal(stopSignal);
    const earliest = inSeconds(shortestGraceSeconds);
    await changes.until(
      () => this.hasExited,
      () => Math.max(earliest, killAt()),
    );
    if (!this.hasExited) this.process.kill();
  }

  async #preStop(): Promise<void> {
    try {
      await runAction(this.container.lifecycle?.preStop ?? {}, this.#target, {
        purpose: "hook",
        signal: this.#alive.signal,
      });
    } catch {
      if (!this.hasExited) this.#event("Warning", "FailedPreStopHook", "PreStopHook failed");
    }
  }
}
