import { randomUUID } from "node:crypto";
import { renameSync } from "node:fs";
import { join } from "node:path";
import { onAbort } from "../../../../../async/abort.ts";
import { ignoringErrors } from "../../../../../data/errors.ts";
import { removeTree } from "../../../../../host/remove-tree.ts";

const keptMs = 60_000;

/** The layers that a pool's host has unpacked for want of FUSE. Each is kept while pods use it, and a while for the next. */
export class SharedTrees {
  readonly #folder: string;
  readonly #uses = new Map<string, { pods: number; timer?: NodeJS.Timeout }>();

  constructor(folder: string) {
    this.#folder = folder;
  }

  /** The folder for the trees of this layer, which stays at least until `left` aborts. */
  hold(layer: string, left: AbortSignal): string {
    const use = this.#uses.get(layer) ?? { pods: 0 };
    this.#uses.set(layer, use);
    use.pods++;
    clearTimeout(use.timer);
    onAbort(left, () => {
      if (--use.pods === 0) use.timer = setTimeout(() => this.#evict(layer), keptMs).unref();
    });
    return join(this.#folder, layer);
  }

  /** Under another name, so that a pod that comes meanwhile unpacks it anew. What stays goes with the allocation. */
  #evict(layer: string): void {
    const evicted = join(this.#folder, randomUUID());
    this.#uses.delete(layer);
    ignoringErrors(() => renameSync(join(this.#folder, layer), evicted));
    removeTree(evicted).catch(() => {});
  }
}
