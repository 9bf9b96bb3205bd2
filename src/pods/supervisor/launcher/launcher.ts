import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { accessSync, closeSync, constants as fileAccess, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { Socket } from "node:net";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import type { Duplex } from "node:stream";
import { getSystemErrorMap } from "node:util";
import { meaningOf, temporaryPath } from "../../../host/files.ts";
import { signalProcess } from "../../../host/process-identity.ts";
import { AT_FDCWD, O_CLOEXEC, O_WRONLY } from "./linux.ts";
import {
  headerBytes,
  hostArchitecture,
  launcherProgram,
  replyBytes,
  requestAddress,
  systemCallNumber,
  type SystemCall,
} from "./program.ts";
import { encodeRequest, type Argument } from "./request.ts";

/** Every launcher finds its own program here, in whichever namespace it is. */
export const launcherPath = "/proc/self/fd/4";
/** Where a launcher finds the descriptor that it was given. */
export const givenFd = 5;
/** Where a program that starts two launchers finds the socket for the second. */
export const spareFd = 6;

/** A program that is to start the next launcher, such as Apptainer, may take this long. */
const answerDeadlineMs = 120_000;
const maxDiagnosticsLength = 2000;

export class SystemCallError extends Error {
  readonly code: string;

  constructor(errno: number) {
    super(meaningOf(Object.assign(new Error(`error ${errno}`), { errno: -errno })));
    this.code = getSystemErrorMap().get(-errno)?.[0] ?? `E${errno}`;
  }
}

export function firstChild(pid: number): number {
  const [child] = readFileSync(`/proc/${pid}/task/${pid}/children`, "latin1").split(" ");
  if (!child) throw new Error(`process ${pid} started no other`);
  return Number(child);
}

interface Reply {
  result: number;
  data: Buffer;
}

/** A file of its own each time, already unlinked: a container that gets hold of one can change no later one. */
function programIn(folder: string): number {
  const path = temporaryPath(join(folder, "farlet-launcher"));
  try {
    writeFileSync(path, launcherProgram(hostArchitecture()), { mode: 0o500, flag: "wx" });
    accessSync(path, fileAccess.X_OK);
    return openSync(path, "r");
  } finally {
    rmSync(path, { force: true });
  }
}

/** Probes, hooks and exec go on while the pod's own disk is full or away. */
function openProgram(folder: string): number {
  let first: unknown;
  for (const place of [folder, "/dev/shm", tmpdir()]) {
    try {
      return programIn(place);
    } catch (error) {
      if (place === folder && (error as NodeJS.ErrnoException).syscall === "access") {
        throw new Error(`${folder} is on a file system that runs no programs (noexec)`, { cause: error });
      }
      first ??= error;
    }
  }
  throw first;
}

/** `carrier` is a program that runs `launcherPath` further down. */
export async function spawnLauncher(folder: string, fd?: number | "ipc", carrier?: string[]): Promise<ChildProcess> {
  const program = openProgram(folder);
  let child: ChildProcess;
  try {
    const stdio = ["ignore", "ignore", "pipe", "pipe", program, fd ?? program] as const;
    const [path = launcherPath, ...args] = carrier ?? [];
    const options = { argv0: "farlet-launcher", cwd: "/", env: {}, detached: true };
    child = spawn(path, args, { ...options, stdio: carrier ? [...stdio, "pipe"] : [...stdio] });
  } finally {
    closeSync(program);
  }
  await once(child, "spawn");
  return child;
}

function exitOfSpawned({ spawned }: Launcher): Promise<number> {
  return new Promise((resolve) => {
    spawned.once("exit", (code, signal) => resolve(code ?? 128 + constants.signals[signal ?? "SIGKILL"]));
  });
}

/**
 * A process that does nothing but the system calls that it is asked for, one at a time, until one of them turns it into
 * another program. It ends by itself if the supervisor does.
 */
export class Launcher {
  /** The launcher, or its carrier. */
  readonly spawned: ChildProcess;
  /** It leads a session, and its exit is that of whatever the launcher became. */
  outerPid: number;
  /** Death by signal N is 128 + N. */
  readonly exited: Promise<number>;
  /** The process that answers now. */
  pid: number;
  readonly #socket: Duplex;
  #received: Buffer = Buffer.alloc(0);
  #waiting: (() => void) | undefined;
  #diagnostics = "";
  #ended = false;

  /** For the launcher that answers on the descriptor `socket` of a child of `spawnLauncher`. */
  constructor(child: ChildProcess, socket = 3, exitOf = exitOfSpawned) {
    this.spawned = child;
    this.pid = this.outerPid = child.pid as number;
    this.#socket = (child.stdio.at(socket) as Duplex).on("error", () => {});
    this.#socket.on("data", (chunk: Buffer) => {
      this.#received = Buffer.concat([this.#received, chunk]);
      this.#waiting?.();
    });
    child.stderr?.on("data", (chunk: Buffer) => {
      this.#diagnostics = (this.#diagnostics + chunk.toString()).slice(-maxDiagnosticsLength);
    });
    this.exited = exitOf(this);
    child.once("close", () => {
      this.#ended = true;
      this.#waiting?.();
    });
  }

  /** `folder` must allow programs to run. `fd` becomes the launcher's `givenFd`: `ipc` is Node.js's channel to a child. */
  static async start(folder: string, fd?: number | "ipc"): Promise<Launcher> {
    const launcher = new Launcher(await spawnLauncher(folder, fd));
    await launcher.greeted();
    return launcher;
  }

  /** Takes the reply that it sends at its start. */
  async greeted(): Promise<void> {
    await this.#receive(replyBytes, answerDeadlineMs);
  }

  /** Gives the result, or throws a `SystemCallError`. */
  async call(name: SystemCall, ...args: Argument[]): Promise<number> {
    return (await this.callWithOutput(name, ...args)).result;
  }

  /** For a call whose failure is no matter, or is expected. */
  async attempt(name: SystemCall, ...args: Argument[]): Promise<boolean> {
    try {
      await this.call(name, ...args);
      return true;
    } catch (error) {
      if (error instanceof SystemCallError) return false;
      throw error;
    }
  }

  /** Makes one call for each of these lists of numbers, without waiting in between. A failure is no matter. */
  async attemptEach(name: SystemCall, lists: readonly number[][]): Promise<void> {
    const number = systemCallNumber(name, hostArchitecture());
    this.#socket.write(Buffer.concat(lists.map((args) => encodeRequest(number, args))));
    await this.#receive(lists.length * replyBytes, answerDeadlineMs);
  }

  /** Also gives the first 8 bytes of the first argument that is no number, as the call left them. */
  callWithOutput(name: SystemCall, ...args: Argument[]): Promise<Reply> {
    return this.#request(name, args, answerDeadlineMs);
  }

  /** For a call that may wait for any time. */
  waitFor(name: SystemCall, ...args: Argument[]): Promise<Reply> {
    return this.#request(name, args, undefined);
  }

  /** For a call that fills in more than 8 bytes: gives that many of the first argument that is no number. */
  async callFilling(length: number, name: SystemCall, ...args: Argument[]): Promise<Buffer> {
    const { data } = await this.callWithOutput(name, ...args);
    // The next request overwrites no more than those first bytes.
    const rest = length - data.length;
    this.#send("write", [3, requestAddress + headerBytes + data.length, rest]);
    const received = await this.#receive(rest + replyBytes, answerDeadlineMs);
    return Buffer.concat([data, received], length);
  }

  /** Writes to a file of the kernel's. */
  async writeFile(path: string, text: string): Promise<void> {
    const fd = await this.call("openat", AT_FDCWD, path, O_WRONLY | O_CLOEXEC);
    await this.call("write", fd, text, Buffer.byteLength(text)).finally(() => this.call("close", fd));
  }

  /** Makes a pipe, and gives the launcher's descriptor of one end and a stream on the other. */
  async pipe(ours: "read" | "write"): Promise<{ fd: number; stream: Socket }> {
    const { data } = await this.callWithOutput("pipe2", new Uint8Array(8), O_CLOEXEC);
    const [read, write] = [data.readInt32LE(0), data.readInt32LE(4)];
    const reads = ours === "read";
    const fd = openSync(`/proc/${this.pid}/fd/${read}`, reads ? "r" : "a");
    return {
      fd: reads ? write : read,
      stream: new Socket({ fd, readable: reads, writable: !reads }).on("error", () => {}),
    };
  }

  /** Becomes a host program that runs `launcherPath` in a child, such as Apptainer, and goes on in that. */
  async passThrough(argv: readonly string[], env: readonly string[]): Promise<void> {
    await this.call("execve", argv[0] ?? "", argv, env);
    this.pid = firstChild(this.outerPid);
  }

  /**
   * Tries each path in turn, and resolves once the launcher has become one of them. Otherwise gives their errors.
   * After `confine` it makes no other call.
   */
  async become(
    paths: readonly string[],
    argv: readonly string[],
    env: readonly string[],
    confine?: () => Promise<void>,
  ): Promise<SystemCallError[] | undefined> {
    // A successful execve sends no reply, but closes this pipe.
    const { stream } = await this.pipe("read");
    const became = once(stream.resume(), "close").then(() => undefined);
    const errors: SystemCallError[] = [];
    try {
      await confine?.();
      for (const path of paths) {
        const failed = this.call("execve", path, argv, env).then(
          () => undefined,
          (error: unknown) => (error instanceof RangeError ? Promise.reject(error) : error),
        );
        const error = await Promise.race([became, failed]);
        if (!(error instanceof SystemCallError)) return undefined;
        errors.push(error);
      }
      return errors;
    } finally {
      stream.destroy();
      this.close();
    }
  }

  /** Hangs up. A launcher that has become nothing else exits. */
  close(): void {
    this.#socket.destroy();
    this.#ended = true;
    this.#waiting?.();
  }

  #send(name: SystemCall, args: readonly Argument[]): void {
    this.#socket.write(encodeRequest(systemCallNumber(name, hostArchitecture()), args));
  }

  async #request(name: SystemCall, args: readonly Argument[], deadlineMs: number | undefined): Promise<Reply> {
    this.#send(name, args);
    const reply = await this.#receive(replyBytes, deadlineMs);
    const result = Number(reply.readBigInt64LE());
    if (result < 0) throw new SystemCallError(-result);
    return { result, data: reply.subarray(8) };
  }

  async #receive(length: number, deadlineMs: number | undefined): Promise<Buffer> {
    const deadline = deadlineMs && setTimeout(() => signalProcess(-this.outerPid, "SIGKILL"), deadlineMs);
    while (this.#received.length < length && !this.#ended) await new Promise<void>((wake) => (this.#waiting = wake));
    clearTimeout(deadline);
    if (this.#received.length < length) throw new Error(this.#diagnostics.trim() || "the launcher ended early");
    const received = this.#received;
    this.#received = received.subarray(length);
    return received.subarray(0, length);
  }
}
