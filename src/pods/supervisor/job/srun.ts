import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";

/** The outer shell ends at once, and the inner one tells the exit code. */
const script = `(trap : TERM; "$@" >&2; echo $?) &`;

/**
 * Starts srun, in the process group `pid`. srun answers SIGTERM by killing its tasks, which have had their own and need
 * their grace period. So it runs as no descendant of ours, where a site that signals all of those does not find it.
 */
export function startSrun(
  program: string,
  args: readonly string[],
  env = process.env,
): { pid: number; errors: Readable; exited: Promise<number> } {
  const shell = spawn("/bin/sh", ["-c", script, "farlet-srun", program, ...args], {
    detached: true,
    env,
    stdio: ["ignore", "pipe", "pipe"],
  });
  shell.stderr.pipe(process.stderr, { end: false });
  const ended = Promise.all([text(shell.stdout), once(shell.stderr, "close")]);
  return {
    pid: shell.pid as number,
    errors: shell.stderr,
    exited: ended.then(([code]) => Number.parseInt(code || "137")),
  };
}

/** Gives its exit code. */
export function runSrun(program: string, args: readonly string[]): Promise<number> {
  return startSrun(program, args).exited;
}
