import { type BigIntStats, closeSync, constants, fstatSync, mkdirSync, openSync, readlinkSync } from "node:fs";
import { errorCode, messageOf } from "../../../data/errors.ts";
import { O_PATH } from "../launcher/linux.ts";

/** What to make where nothing is. */
export interface NewEntry {
  kind: "directory" | "file";
  mode: number;
}

/** A file or folder that is held open, so that it stays the same one whatever happens to its name. */
export class Handle {
  readonly stats: BigIntStats;
  readonly #fd: number;

  private constructor(path: string | Buffer, flags: number) {
    this.#fd = openSync(path, O_PATH | flags);
    this.stats = fstatSync(this.#fd, { bigint: true });
  }

  /** Follows symlinks, so it is only for paths that no pod can change. */
  static trusted(path: string): Handle {
    return new Handle(path, 0);
  }

  /** A path that leads to this very file. */
  get self(): string {
    return `/proc/self/fd/${this.#fd}`;
  }

  /** Where it is now, without symlinks. */
  get realPath(): string {
    return readlinkSync(this.self);
  }

  /** The path of one entry of this folder, for calls that do not follow a symlink in the last place. */
  entry(name: string): string {
    if (/^\.{0,2}$|[/\0]/.test(name)) throw new Error(`${JSON.stringify(name)} is not the name of a file`);
    return `${this.self}/${name}`;
  }

  /** Opens an entry. A symlink is opened itself, and not followed. */
  child(name: string | Buffer, missing?: NewEntry): Handle {
    // Bytes come from a listing.
    const path = typeof name === "string" ? this.entry(name) : Buffer.concat([Buffer.from(`${this.self}/`), name]);
    try {
      return new Handle(path, constants.O_NOFOLLOW);
    } catch (error) {
      if (!missing || errorCode(error) !== "ENOENT") throw error;
    }
    make(path, missing);
    return new Handle(path, constants.O_NOFOLLOW);
  }

  /** Opens a folder of ours, and makes it if need be. Anything else under that name is an error. */
  folder(name: string, mode: number): Handle {
    const child = this.child(name, { kind: "directory", mode });
    if (child.stats.isDirectory()) return child;
    child.close();
    throw new Error(`${name} is not a directory`);
  }

  /** Closes the handle after `work`. */
  use<T>(work: (handle: Handle) => T): T {
    try {
      return work(this);
    } finally {
      this.close();
    }
  }

  close(): void {
    closeSync(this.#fd);
  }
}

/** Someone else may be quicker. */
function make(path: string | Buffer, { kind, mode }: NewEntry): void {
  // A chmod afterwards would clear the set-group-ID bit that a folder gets from its parent.
  const umask = process.umask(0);
  try {
    if (kind === "directory") mkdirSync(path, mode);
    else closeSync(openSync(path, "wx", mode));
  } catch (error) {
    if (errorCode(error) !== "EEXIST") throw error;
  } finally {
    process.umask(umask);
  }
}

/** The text of an error, without the descriptor's path, which tells a reader nothing. */
export function causeOf(error: unknown): string {
  return messageOf(error)
    .replace(/^E[A-Z]+: /, "")
    .replaceAll(/\/proc\/self\/fd\/\d+\/?/g, "");
}
