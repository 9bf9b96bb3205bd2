import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { makeFolder } from "../../../host/files.ts";
import type { FileSpec } from "../../protocol/volume-spec.ts";
import { Handle } from "./handle.ts";
import { below, segments } from "./paths.ts";
import { dataLink, writeFiles } from "./publish.ts";
import { openWithin } from "./walk.ts";

/** Copies for the subPaths of published volumes. A copy is one version, which no later update changes or removes. */
export class Snapshots {
  readonly #base: string;
  readonly #folder: string;

  /** The copies are kept at `path` within `base`, which must exist. */
  constructor(base: string, path: string) {
    this.#base = base;
    this.#folder = join(base, path);
  }

  /** Makes the folder that holds them all. */
  make(): string {
    makeFolder(this.#base, this.#folder, 0o700);
    return this.#folder;
  }

  /** Drops the copies of a container that no longer runs. */
  release(container: string): void {
    rmSync(this.#folderOf(container), { recursive: true, force: true });
  }

  /** A subPath that names no file is an empty folder. */
  take(container: string, files: readonly FileSpec[], subPath: string): Handle {
    const path = (below(dataLink, subPath) ?? segments(subPath)).join("/");
    const chosen = files.filter((file) => below(path, file.path) ?? below(file.path, path));
    makeFolder(this.#base, this.#folderOf(container), 0o700);
    return Handle.trusted(mkdtempSync(join(this.#folderOf(container), "v"))).use((parent) =>
      parent.folder("data", 0o755).use((copy) => {
        writeFiles(copy, chosen);
        return openWithin(copy, path, { missing: { kind: "directory", mode: 0o777 }, folderMode: 0o777 });
      }),
    );
  }

  #folderOf(container: string): string {
    return join(this.#folder, `of-${encodeURIComponent(container)}`);
  }
}
