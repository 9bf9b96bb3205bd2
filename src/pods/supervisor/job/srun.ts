import { spawn } from "node:child_process";
import { text } from "node:stream/consumers";

/** The outer shell ends at once, and the inner one tells the exit code. */
const script = `(trap : TERM; "$@" >&2; echo $?) &`;

/**
 * Runs srun, and gives its exit code. srun answers SIGTERM by killing its tasks, which have had their own and need
 * their grace period. So it runs as no descendant of ours, where a site that signals all of those does not find it.
 */
export async function runSrun(program: string, args: readonly string[]): Promise<number> {
  const shell = spawn("/bin/sh", ["-c", script, "farlet-srun", program, ...args], {
    detached: true,
    stdio: ["ignore", "pipe", "inherit"],
  });
  return Number.parseInt((await text(shell.stdout)) || "137");
}
