import { readdirSync } from "node:fs";
import type { Socket } from "node:net";
import { constants } from "node:os";
import { messageOf } from "../../../data/errors.ts";
import { signalProcess } from "../../../host/process-identity.ts";
import { StartError, type Child, type StreamOptions } from "../runtime.ts";
import { SystemCallError, type Launcher } from "./launcher.ts";
import { AT_FDCWD, F_SETFD, FD_CLOEXEC, O_CLOEXEC, O_RDWR, PR_SET_PDEATHSIG, TIOCSCTTY } from "./linux.ts";
import { Terminal } from "./terminal.ts";

export interface Command extends StreamOptions {
  argv: readonly string[];
  env: ReadonlyMap<string, string>;
  cwd: string;
  /** The last step before the command runs. */
  confine?: () => Promise<void>;
}

/** Where the launcher is. */
export interface Place {
  /** A folder of the pod, on the host. */
  folder: string;
  /** Its root directory as the supervisor reaches it, or "" on the host. */
  root: string;
}

type ChildStreams = Pick<Child, "stdin" | "stdout" | "stderr" | "resize"> & { close: () => void };

async function useTerminal(launcher: Launcher, { folder, root }: Place, stdin: boolean): Promise<ChildStreams> {
  const terminal = await Terminal.open(folder, root);
  try {
    const fd = await launcher.call("openat", AT_FDCWD, terminal.path, O_RDWR | O_CLOEXEC);
    await launcher.call("ioctl", fd, TIOCSCTTY, 0);
    for (const target of [0, 1, 2]) await launcher.call("dup3", fd, target);
  } catch (error) {
    terminal.close();
    throw error;
  }
  return {
    stdin: stdin ? terminal.input : undefined,
    stdout: terminal.output,
    stderr: undefined,
    resize: (size) => terminal.resize(size),
    close: () => terminal.close(),
  };
}

/** Real pipes: what Node.js calls a pipe is a socket, on which `echo >/dev/stdout` fails. */
async function usePipes(launcher: Launcher, stdin: boolean): Promise<ChildStreams> {
  const connect = async (target: number): Promise<Socket> => {
    const { fd, stream } = await launcher.pipe(target === 0 ? "write" : "read");
    await launcher.call("dup3", fd, target);
    return stream;
  };
  if (!stdin) await launcher.call("dup3", await launcher.call("openat", AT_FDCWD, "/dev/null", O_RDWR | O_CLOEXEC), 0);
  return {
    stdin: stdin ? await connect(0) : undefined,
    stdout: await connect(1),
    stderr: await connect(2),
    close: () => {},
  };
}

/** Throws a `StartError` if the command is at fault, and another error for a lack of memory or the like. */
async function execute(launcher: Launcher, { argv, cwd, tty, confine, ...command }: Command): Promise<void> {
  const env = tty ? new Map([["TERM", "xterm"], ...command.env]) : command.env;
  const [program = ""] = argv;
  const broken = [...env].find(([, value]) => value.includes("\0"));
  if (broken) throw new StartError(`the value of the variable ${broken[0]} holds a NUL byte`);
  await launcher.call("chdir", cwd).catch((error: unknown) => {
    throw error instanceof SystemCallError ? new StartError(`chdir to cwd "${cwd}": ${error.message}`) : error;
  });
  const searched = !program.includes("/");
  const paths = searched
    ? (env.get("PATH") ?? "").split(":").map((folder) => `${folder || "."}/${program}`)
    : [program];
  const errors = await launcher.become(
    paths,
    argv,
    Array.from(env, ([name, value]) => `${name}=${value}`),
    confine,
  );
  if (!errors) return;
  const error = errors.find(({ code }) => !searched || (code !== "ENOENT" && code !== "ENOTDIR"));
  if (error && ["ENOMEM", "EAGAIN", "EMFILE", "ENFILE", "EIO"].includes(error.code)) throw error;
  throw new StartError(`exec: "${program}": ${error?.message ?? "executable file not found in $PATH"}`);
}

/** Turns the launcher into the command, in a session of its own, with exactly these arguments and variables. */
export async function runCommand(launcher: Launcher, place: Place, command: Command): Promise<Child> {
  const { pid, exited } = launcher;
  let streams: ChildStreams | undefined;
  try {
    await launcher.attempt("setsid");
    await launcher.call("prctl", PR_SET_PDEATHSIG, constants.signals.SIGKILL);
    // Besides its own, it has any descriptor that farlet was started with.
    const inherited = readdirSync(`/proc/${pid}/fd`).map(Number);
    for (const fd of inherited) if (fd > 2) await launcher.call("fcntl", fd, F_SETFD, FD_CLOEXEC);
    streams = command.tty ? await useTerminal(launcher, place, command.stdin) : await usePipes(launcher, command.stdin);
    await execute(launcher, command);
  } catch (error) {
    launcher.close();
    streams?.close();
    for (const stream of [streams?.stdin, streams?.stdout, streams?.stderr]) stream?.destroy();
    throw error instanceof RangeError ? new StartError(messageOf(error)) : error;
  }
  const { close, ...childStreams } = streams;
  return {
    ...childStreams,
    pid,
    exited: exited.finally(close),
    kill: () => signalProcess(-pid, "SIGKILL"),
  };
}
