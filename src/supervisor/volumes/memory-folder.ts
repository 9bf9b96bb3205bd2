import { existsSync, lstatSync, mkdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { removeTree } from "../../host/remove-tree.ts";

/** A pod's private folder in memory. Its name follows from the pod, so a later supervisor finds it. */
export class MemoryFolder {
  readonly #shared: string;
  readonly #inMemory: string;
  readonly #onDisk: string;

  /** `shared` is a tmpfs that all users of the host may write to. */
  constructor(shared: string, uid: string, onDisk: string) {
    this.#shared = shared;
    this.#inMemory = join(shared, `farlet-${process.geteuid?.()}-${encodeURIComponent(uid)}`);
    this.#onDisk = onDisk;
  }

  /** Makes the folder. A pod that once had to use the disk stays there, since its data does. */
  make(): string {
    if (!existsSync(this.#onDisk)) {
      try {
        mkdirSync(this.#inMemory, 0o700);
      } catch {
        // It is there already, or cannot be: the check tells which.
      }
      if (this.#isOurs()) return this.#inMemory;
    }
    mkdirSync(this.#onDisk, { recursive: true, mode: 0o700 });
    return this.#onDisk;
  }

  async remove(): Promise<void> {
    if (this.#isOurs()) await removeTree(this.#inMemory);
    await removeTree(this.#onDisk);
  }

  /** Another user may have taken the name first. Once it is ours, the sticky bit keeps others from replacing it. */
  #isOurs(): boolean {
    try {
      const { mode } = statSync(this.#shared);
      const stats = lstatSync(this.#inMemory);
      const isSafe = (mode & 0o022) === 0 || (mode & 0o1000) !== 0;
      return isSafe && stats.isDirectory() && stats.uid === process.geteuid?.() && (stats.mode & 0o077) === 0;
    } catch {
      return false;
    }
  }
}
