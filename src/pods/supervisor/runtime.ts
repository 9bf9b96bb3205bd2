import type { Duplex, Readable, Writable } from "node:stream";
import type { Connect } from "../../probes/action-options.ts";
import type { TerminalSize, Usage } from "../../sdk/provider.ts";
import type { ContainerSpec, Launch, Limits } from "../protocol/pod-folder.ts";

/** Runs a pod on this host. The supervisor decides when; a runtime knows how. */
export interface Runtime {
  /** Called before the first container starts. A throw means that nothing was made, and is retried. */
  createSandbox(): Promise<Sandbox>;
  /** Ends whatever is left of an instance, also of one that an earlier supervisor started. */
  clear(instance: Instance): Promise<void>;
}

/** What a pod's containers share, as in the CRI. It outlasts each of them, and ends with the supervisor. */
export interface Sandbox {
  readonly network: PodNetwork;
  /** Throws a `StartError` if the container itself is at fault. Any other throw means that nothing ran, and is retried. */
  startContainer(instance: Instance, launch: Launch): Promise<RunningContainer>;
}

export interface PodNetwork {
  /** Resolves once the pod can use it. Throws a `NetworkError` if it cannot for now. */
  ready(): Promise<void>;
  podIP(): string;
  /** Connects from inside the pod, for a probe or a hook. */
  connect: Connect;
  /** Connects to a port on the pod's loopback. */
  dial(port: number, signal: AbortSignal): Promise<Duplex>;
  /** Those of a container's TCP ports on which something other than the pod listens already. */
  portsInUse(container: ContainerSpec): number[] | Promise<number[]>;
}

/** One run of a container. */
export interface Instance {
  /** Unique on this host, and the same for every supervisor of the pod. */
  id: string;
  container: ContainerSpec;
}

export interface Child {
  readonly pid: number;
  readonly stdin: Writable | undefined;
  readonly stdout: Readable;
  /** Undefined with a terminal. */
  readonly stderr: Readable | undefined;
  /** The exit code; death by signal N is 128 + N. */
  readonly exited: Promise<number>;
  /** Ends it and what it started. */
  kill(): void;
  resize?(size: TerminalSize): void;
}

export interface RunningContainer extends Child {
  /** Reaches the main process alone. */
  signal(signal: NodeJS.Signals | number): void;
  /** Keeps a scheduler's signals from it, within half of its grace period, and tells whether its SIGTERM has come already. */
  shield?(graceSeconds: number): Promise<boolean>;
  exec(argv: string[], options: StreamOptions): Promise<Child>;
  /** Only where both kinds of limit are enforced. Throws, with the cause, while the new ones cannot be set. */
  setLimits?(limits: Limits): Promise<void>;
  /** What it has written to its root, in a runtime that gives it one. Never rejects. */
  writtenBytes?(): Promise<number>;
  /** For one whose processes are not those below `pid`. */
  usage?(): Promise<Usage>;
  /** Asked after its exit, before the instance is cleared. */
  termination?(): Termination;
}

export interface Termination {
  /** What it wrote to its termination log. */
  message: string;
  outOfMemory: boolean;
}

export interface StreamOptions {
  stdin: boolean;
  tty: boolean;
}

/** The command cannot be run, for example because there is no such program. It counts as an exit with code 128. */
export class StartError extends Error {
  override readonly name = "StartError";
}

/** The pod cannot have its network on this host, or not yet. */
export class NetworkError extends Error {
  override readonly name = "NetworkError";
}

/** The pod asks for something that cannot be had now. The message goes on its status, and the cause into an event. */
export class ContainerConfigError extends Error {
  override readonly name = "ContainerConfigError";
}
