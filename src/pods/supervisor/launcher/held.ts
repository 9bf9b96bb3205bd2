import { closeSync, openSync } from "node:fs";
import type { Launcher } from "./launcher.ts";
import { AT_FDCWD } from "./linux.ts";

/** A file that this process keeps open, such as a namespace, which lasts while it does. */
export class Held {
  #fd: number | undefined;

  constructor(path: string) {
    this.#fd = openSync(path, "r");
  }

  /** Leads to it from any process that is still in the host's user namespace. */
  get path(): string {
    if (this.#fd === undefined) throw new Error("the container has ended");
    return `/proc/${process.pid}/fd/${this.#fd}`;
  }

  /** Gives a descriptor of the launcher's, which the programs that it becomes keep unless `flags` has O_CLOEXEC. */
  openIn(launcher: Launcher, flags = 0): Promise<number> {
    return launcher.call("openat", AT_FDCWD, this.path, flags);
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }
}
