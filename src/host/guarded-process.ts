import { spawn, type ChildProcess } from "node:child_process";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { Guard } from "./guard.ts";
import { signalProcess } from "./process-identity.ts";

export interface GuardedProcess {
  pid: number | undefined;
  /** With `duplex`, the other end of its standard input and output. */
  socket: Socket | undefined;
  /** Null unless the output is piped. */
  stdout: Readable | null;
  stderr: Readable | null;
  /** Never rejects. `code` is 0 only on success, and `how` completes "it ended with". */
  ended: Promise<{ code: number | null; how: string }>;
  /** Signals the process and its children, unless it has ended. */
  kill(signal: NodeJS.Signals): void;
}

/** Holds the program back until its guard stands. If we die before that, it never starts. */
const gate = 'read -r _ && exec "$@"';

/**
 * Starts a program that cannot outlive this process, even when that is killed with SIGKILL.
 * It has a session of its own, so Ctrl-C reaches only us and we decide the order of the stop.
 */
export function spawnGuarded(
  program: string,
  args: string[],
  { env, output, cwd, duplex }: { env: NodeJS.ProcessEnv; output: number | "pipe"; cwd?: string; duplex?: boolean },
): GuardedProcess {
  const script = `${gate} ${duplex ? "<&3 >&3 3>&-" : "</dev/null"}`;
  const child = spawn("/bin/sh", ["-c", script, "sh", program, ...args], {
    env,
    cwd,
    detached: true,
    stdio: duplex ? ["pipe", "ignore", output, "pipe"] : ["pipe", output, output],
  });
  const { pid } = child;
  let running = pid !== undefined;
  const guard = new Guard();
  function kill(signal: NodeJS.Signals): void {
    if (running && pid !== undefined) signalProcess(-pid, signal);
  }
  child.once("exit", () => {
    kill("SIGKILL");
    running = false;
  });
  const ended = endOf(child).finally(() => guard.end());
  if (pid !== undefined) guard.cover({ pid, exited: new Promise((resolve) => child.once("exit", resolve)) });
  child.stdin?.end(guard.isStarted ? "\n" : "");
  const socket = child.stdio?.[3] as Socket | undefined;
  return { pid, socket, stdout: child.stdout, stderr: child.stderr, ended, kill };
}

function endOf(child: ChildProcess): GuardedProcess["ended"] {
  // A child that has gone cannot be written to, and its end is reported below.
  child.stdin?.on("error", () => {});
  return new Promise((resolve) => {
    child.once("error", (error) => resolve({ code: null, how: error.message }));
    child.once("close", (code, signal) => resolve({ code, how: signal ? `signal ${signal}` : `exit code ${code}` }));
  });
}
