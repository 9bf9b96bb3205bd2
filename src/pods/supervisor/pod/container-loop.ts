import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { untilAborted } from "../../../async/abort.ts";
import { inSeconds } from "../../../async/changes.ts";
import { formatDuration } from "../../../data/duration.ts";
import { messageOf } from "../../../data/errors.ts";
import type { Guard } from "../../../host/guard.ts";
import type { ContainerStateTerminated } from "../../../kube/api/types.ts";
import type { Cause, ContainerFacts, PodEvent } from "../../../sdk/provider.ts";
import { hostNetworkAdvice, networkNotReady } from "../../protocol/network.ts";
import type { ContainerRecord, ContainerSpec, Launch } from "../../protocol/pod-folder.ts";
import { endLog, LogWriter } from "../logs/log-writer.ts";
import type { PodState } from "../pod-state.ts";
import {
  ContainerConfigError,
  NetworkError,
  StartError,
  type Instance,
  type RunningContainer,
  type Runtime,
  type Sandbox,
} from "../runtime.ts";
import { ContainerRun } from "./container-run.ts";
import { nextBackoff, shouldRestart } from "./restart.ts";
import { explainEnd, OutputTail } from "./termination.ts";

export interface LoopServices {
  pod: PodState;
  runtime: Runtime;
  sandbox(): Promise<Sandbox>;
  guard: Guard;
  mayStop(loop: ContainerLoop): Promise<void>;
}

const retrySeconds = 2;
/** How long a job's host may fail to start a container: of a pod that has done nothing yet, and of any other. */
const patienceSeconds = { fresh: 20, other: 300 };

function now(): string {
  return new Date().toISOString();
}

/** One container over all its restarts. Every step is recorded first, so another supervisor can go on from it. */
export class ContainerLoop {
  /** Set while an instance runs. */
  current: ContainerRun | undefined;
  readonly #services: LoopServices;
  readonly #record: ContainerRecord;
  #spec: ContainerSpec;
  /** By `performance.now`, while no start has worked since. */
  #failingSince: number | undefined;

  constructor(spec: ContainerSpec, services: LoopServices) {
    this.#spec = spec;
    this.#services = services;
    const { containers } = services.pod.status;
    const initializes =
      spec.kind !== "ephemeral" &&
      services.pod.spec.containers.some(({ kind }) => kind === "init" || kind === "sidecar");
    const fresh = { facts: { state: { waiting: { reason: initializes ? "PodInitializing" : "ContainerCreating" } } } };
    this.#record = containers[spec.name] = (Object.hasOwn(containers, spec.name) && containers[spec.name]) || fresh;
  }

  /** As farlet last wrote it. */
  get spec(): ContainerSpec {
    return (this.#spec = this.#services.pod.spec.containers.find(({ name }) => name === this.#spec.name) ?? this.#spec);
  }

  get facts(): ContainerFacts {
    return this.#record.facts;
  }

  get isLive(): boolean {
    return this.#record.live !== undefined;
  }

  /** Its first start is under way, and has a postStart hook that the containers after it wait for. */
  get holdsUpOthers(): boolean {
    const { state, lastState } = this.facts;
    const starting = ["ContainerCreating", "PodInitializing"].includes(state.waiting?.reason ?? "");
    return this.spec.lifecycle?.postStart !== undefined && starting && !lastState?.terminated;
  }

  /** Ends what an earlier supervisor left running. Its exit code went with that supervisor. */
  async recover(): Promise<void> {
    const { live, facts } = this.#record;
    if (live === undefined) return;
    await this.#services.runtime.clear(this.#instance(live));
    endLog(this.#services.pod.folder.logs(this.spec.name), live);
    const message = "The container's supervisor ended while it ran.";
    const startedAt = facts.state.running?.startedAt;
    this.#ended(live, { exitCode: 137, reason: "ContainerStatusUnknown", message, startedAt });
  }

  /** Resolves when the container will not be started again. */
  async run(): Promise<void> {
    const { pod } = this.#services;
    while (!this.facts.state.terminated && !pod.isEnding) {
      await this.#backOff();
      const launch = await this.#launchable();
      if (launch) await this.#runOnce(launch);
    }
  }

  #instance(number: number): Instance {
    return { id: `${this.#services.pod.spec.workload.uid}-${this.spec.name}-${number}`, container: this.spec };
  }

  #update(facts: Partial<ContainerFacts>): void {
    this.#record.facts = { ...this.facts, ...facts };
    void this.#services.pod.save();
  }

  #wait({ reason, message }: Cause): void {
    const { waiting } = this.facts.state;
    if (waiting?.reason === reason && waiting.message === message) return;
    this.#update({ state: { waiting: { reason, message } } });
    // farlet itself tells of images and volumes.
    if (reason.startsWith("CreateContainer") || reason === "UnsupportedFeature")
      this.#event("Warning", "Failed", `Error: ${message}`);
  }

  #event(type: PodEvent["type"], reason: string, message: string): void {
    this.#services.pod.event({ type, reason, message, container: this.spec.name });
  }

  async #backOff(): Promise<void> {
    const { pod } = this.#services;
    const backoffMs = this.facts.state.waiting?.reason === "CrashLoopBackOff" ? (this.#record.backoffMs ?? 0) : 0;
    const sinceEndMs = Date.now() - Date.parse(this.facts.lastState?.terminated?.finishedAt ?? now());
    const due = performance.now() + backoffMs - Math.max(0, sinceEndMs);
    const replaced = (): boolean => this.spec.image !== this.facts.image;
    await pod.changes.until(() => pod.isEnding || replaced(), due);
    if (replaced()) this.#record.backoffMs = undefined;
  }

  /** Shows why the container cannot start until it can. Gives undefined if the pod ends first. */
  async #launchable(): Promise<Launch | undefined> {
    const { pod } = this.#services;
    while (!pod.isEnding) {
      const { spec, mounted } = pod;
      const { launch } = this.spec;
      if ("blocked" in launch) this.#wait(launch.blocked);
      else if (mounted?.spec === spec && !this.#awaits(launch, mounted.missing)) return launch;
      await pod.changes.until(() => pod.isEnding || pod.spec !== spec || pod.mounted !== mounted);
    }
    return undefined;
  }

  /** A pod begins only with all its volumes. Later, one that is missing holds back only the containers that mount it. */
  #awaits({ sandbox: isolation }: Launch, missing: string[]): boolean {
    return missing.some(
      (volume) => !this.#services.pod.hasBegun || isolation?.mounts.some(({ name }) => name === volume),
    );
  }

  async #runOnce(launch: Launch): Promise<void> {
    const { pod, runtime, guard } = this.#services;
    const { restartCount = 0, lastState } = this.facts;
    const number = lastState?.terminated ? restartCount + 1 : restartCount;
    const instance = this.#instance(number);
    const { container } = instance;
    const identity = {
      image: container.image,
      imageID: launch.imageID,
      containerID: `${pod.spec.runtime.type}://${instance.id}`,
    };
    this.#record.live = number;
    // A disk that is full or away holds up the start, and not the pod's end.
    await Promise.race([pod.save(), untilAborted(pod.ending)]);
    if (pod.isEnding) {
      this.#record.live = undefined;
      return void pod.save();
    }

    let log: LogWriter | undefined;
    let sandbox: Sandbox;
    let process: RunningContainer;
    try {
      sandbox = await this.#services.sandbox();
      for (const port of await sandbox.network.portsInUse(container)) {
        const message = `Port ${port} is in use on the host, whose network this pod shares. Its probes of the port fail until the pod itself listens there.`;
        this.#event("Warning", "PortInUse", message);
      }
      log = new LogWriter(pod.folder.logs(container.name), number, pod.spec.logs, (cause) => {
        const message = `The log of ${container.name} cannot be written, and lines are being lost: ${cause}`;
        this.#event("Warning", "LogLinesLost", message);
      });
      process = await sandbox.startContainer(instance, launch);
    } catch (error) {
      log?.close();
      await runtime.clear(instance);
      const message = messageOf(error);
      if (error instanceof NetworkError) {
        this.#event("Warning", "FailedCreatePodSandBox", `Failed to set up the pod's network: ${message}`);
        return this.#retryLater({
          reason: networkNotReady,
          message: pod.spec.job ? `On ${hostname()}, ${message}. ${hostNetworkAdvice}` : message,
        });
      }
      const misconfigured = error instanceof ContainerConfigError;
      const cause = misconfigured ? `: ${messageOf(error.cause)}` : "";
      this.#event("Warning", "Failed", `Error: ${message}${cause}`);
      const reason = misconfigured ? "CreateContainerConfigError" : "CreateContainerError";
      // Whatever failed may have failed only because the pod's folder went away meanwhile.
      if (!(error instanceof StartError) || !existsSync(pod.folder.spec)) return this.#retryLater({ reason, message });
      this.#update(identity);
      return this.#ended(number, {
        exitCode: 128,
        reason: "StartError",
        message,
        startedAt: new Date(0).toISOString(),
      });
    }

    const startedAt = now();
    this.#failingSince = undefined;
    guard.cover(process);
    this.#event("Normal", "Created", `Created container: ${container.name}`);
    const run = new ContainerRun({
      pod,
      container,
      launch,
      network: sandbox.network,
      process,
      log,
      mayStop: () => this.#services.mayStop(this),
      report: (health) =>
        this.#update({ ...identity, ...health, restartCount: number, state: { running: { startedAt } } }),
      resized: (resources) => this.#update({ resources }),
    });
    const tail = new OutputTail();
    if (container.terminationMessagePolicy === "FallbackToLogsOnError") run.attachments.add(tail);
    this.current = run;
    const exitCode = await run.supervise();
    const finishedAt = now();
    this.current = undefined;
    const termination = process.termination?.();
    process.kill();
    await runtime.clear(instance);
    await run.outputEnded;
    log.close();
    const explanation = explainEnd(pod, { exitCode, tail }, termination);
    this.#update(identity);
    this.#ended(number, { exitCode, startedAt, finishedAt, ...explanation }, run);
  }

  async #retryLater(waiting: Cause): Promise<void> {
    const { pod } = this.#services;
    this.#record.live = undefined;
    this.#update({ state: { waiting } });
    if (this.#wastesJob(waiting)) {
      const message = `The job's host could not start the container ${this.spec.name}: ${waiting.message}`;
      pod.fail({ reason: waiting.reason, message });
    }
    await pod.changes.until(() => pod.isEnding, inSeconds(retrySeconds));
  }

  /** A kubelet tries for ever, and so do we, but not in a job that holds its allocation while nothing of the pod works. */
  #wastesJob({ reason }: Cause): boolean {
    const { spec, status, isEnding } = this.#services.pod;
    const works = spec.containers.some(
      ({ name, kind }) => kind === "regular" && status.containers[name]?.facts.state.running,
    );
    if (works || this.#failingSince === undefined) this.#failingSince = performance.now();
    if (!spec.job || isEnding || this.spec.kind === "ephemeral") return false;
    // Under Always a controller would replace the pod at once, and without end.
    const isFresh =
      !this.#services.pod.hasBegun && spec.restartPolicy !== "Always" && reason === "CreateContainerError";
    return performance.now() - this.#failingSince >= patienceSeconds[isFresh ? "fresh" : "other"] * 1000;
  }

  /** A container that will run again shows as waiting, so that its end is never taken for the pod's. */
  #ended(number: number, end: ContainerStateTerminated, { unhealthy = false, outgrown = false } = {}): void {
    const { pod } = this.#services;
    const { name, image } = this.spec;
    const { restartBackoff, workload } = pod.spec;
    const terminated = { finishedAt: now(), containerID: this.facts.containerID, ...end };
    const replaced = outgrown || (this.facts.image ?? image) !== image;
    const again = replaced || shouldRestart(this.spec, pod.spec, end.exitCode, unhealthy);
    const facts = { restartCount: number, started: false, ready: false, image: this.facts.image ?? image };
    this.#record.live = undefined;
    if (!again || (pod.isEnding && !pod.suspended)) return this.#update({ ...facts, state: { terminated } });

    const startedAt = Date.parse(end.startedAt ?? "");
    const finishedAt = Date.parse(terminated.finishedAt);
    const ranMs = startedAt > 0 ? finishedAt - startedAt : 0;
    const sinceEndBeforeMs = finishedAt - Date.parse(this.facts.lastState?.terminated?.finishedAt ?? "");
    const { backoffMs, waits } = pod.suspended
      ? { backoffMs: 0, waits: false }
      : nextBackoff(restartBackoff, this.#record.backoffMs, { ranMs, unhealthy, sinceEndBeforeMs });
    this.#record.backoffMs = backoffMs;
    const message = `back-off ${formatDuration(backoffMs ?? 0)} restarting failed container=${name} pod=${workload.name}_${workload.namespace}(${workload.uid})`;
    const waiting = waits && !replaced ? { reason: "CrashLoopBackOff", message } : { reason: "ContainerCreating" };
    this.#update({ ...facts, state: { waiting }, lastState: { terminated } });
  }
}
