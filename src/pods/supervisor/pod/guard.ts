import { spawn } from "node:child_process";
import type { Writable } from "node:stream";

/** Each line names the process groups that are running. The input ends when the supervisor does, however it dies. */
const script = `trap "" TERM; while read -r line <&3; do groups=$line; done; for group in $groups; do kill -s KILL -- "-$group"; done`;

/** Kills the containers of a supervisor that was itself killed, also while farlet is down. */
export class Guard {
  readonly #groups = new Set<number>();
  readonly #input: Writable | undefined;

  /** One that is `orphaned` is no descendant of ours. */
  constructor({ orphaned = false } = {}) {
    const shell = spawn("/bin/sh", ["-c", orphaned ? `(${script}) &` : script, "farlet-guard"], {
      detached: true,
      stdio: ["ignore", "ignore", "ignore", "pipe"],
      env: {},
    });
    // Without it, the next supervisor still clears what is left.
    shell.on("error", () => {}).unref();
    this.#input = (shell.stdio[3] as Writable | undefined)?.on("error", () => {});
  }

  /** Covers a process group until its leader has exited. */
  cover({ pid, exited }: { pid: number; exited: Promise<unknown> }): void {
    const tell = (): void => void this.#input?.write(`${[...this.#groups].join(" ")}\n`);
    this.#groups.add(pid);
    tell();
    void exited.then(() => this.#groups.delete(pid)).then(tell);
  }
}
