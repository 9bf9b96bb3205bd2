import { spawn } from "node:child_process";
import type { Writable } from "node:stream";

/** Each line names the process groups that are running. The input ends when this process does, however it dies. */
const script = `trap "" TERM; while read -r line <&3; do groups=$line; done; for group in $groups; do kill -s KILL -- "-$group"; done`;

/** A shell that kills process groups when this process dies, even by SIGKILL. */
export class Guard {
  readonly isStarted: boolean;
  readonly #groups = new Set<number>();
  readonly #input: Writable | undefined;
  readonly #ended: Promise<unknown>;

  /** One that is `orphaned` is no descendant of ours. */
  constructor({ orphaned = false } = {}) {
    const shell = spawn("/bin/sh", ["-c", orphaned ? `(${script}) &` : script, "farlet-guard"], {
      detached: true,
      stdio: ["ignore", "ignore", "ignore", "pipe"],
      env: {},
      cwd: "/",
    });
    this.isStarted = shell.pid !== undefined;
    this.#ended = new Promise((resolve) => shell.on("error", resolve).once("close", resolve));
    this.#input = (shell.stdio?.[3] as Writable | undefined)?.on("error", () => {});
  }

  /** Covers a process group until its leader has exited. */
  cover({ pid, exited }: { pid: number; exited: Promise<unknown> }): void {
    const tell = (): void => {
      if (this.#input?.writable) this.#input.write(`${[...this.#groups].join(" ")}\n`);
    };
    this.#groups.add(pid);
    tell();
    void exited.then(() => this.#groups.delete(pid)).then(tell);
  }

  /** Ends the shell, which then kills nothing. */
  async end(): Promise<void> {
    this.#input?.end("\n");
    await this.#ended;
  }
}

let shared: Guard | undefined;

/** The one that all parts of this process share. */
export function sharedGuard(): Guard {
  return (shared ??= new Guard());
}
