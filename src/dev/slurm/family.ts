import { spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { requireProgram } from "../../host/programs.ts";

/** Waits for the end of its input, which our death brings too. Then kills by id until only zombies bear the mark. */
const sweeper = `
read -r _
round=0
while [ $((round += 1)) -le 100 ]; do
  left=
  for file in $(printf '%s\\n' /proc/[0-9]*/limits | xargs grep -ls "^Max file locks  *$1 "); do
    dir=\${file%/limits}
    kill -s KILL "\${dir#/proc/}" && grep -qs '^State:.[^ZX]' "$dir/status" && left=1
    [ $round -gt 1 ] || left=1
  done
  [ "$left" ] || exit 0
  sleep 0.1
done
exit 1`;

export interface Family {
  /** Put before a command line, makes the program and all its descendants members. */
  command: string[];
  /** Kills every member. */
  end(): Promise<void>;
}

/**
 * Processes that cannot outlive this one, though they leave their parent and session as slurmstepd and jobs do.
 * The mark is a random limit on file locks: Linux ignores that limit, and every descendant inherits it.
 */
export async function startFamily(): Promise<Family> {
  const prlimit = requireProgram("prlimit", "install util-linux");
  const mark = String(randomInt(2 ** 40, 2 ** 48));
  const child = spawn("/bin/sh", ["-c", sweeper, "farlet-guard", mark], {
    env: { PATH: process.env.PATH },
    cwd: "/",
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  child.stdin.on("error", () => {});
  const ended = new Promise<number | null>((resolve) => child.once("close", resolve));
  await once(child, "spawn");
  return {
    command: [prlimit, `--locks=${mark}`, "--"],
    async end() {
      child.stdin.end();
      if ((await ended) !== 0) throw new Error("some processes of the private Slurm could not be ended");
    },
  };
}
