/** Layers that are unpacked on this host. A seal beside each tree tells whether it is still whole. */

import { randomUUID } from "node:crypto";
import { lstatSync, renameSync } from "node:fs";
import { lstat, readdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { sleep } from "../../../../../async/time.ts";
import { ignoringErrors } from "../../../../../data/errors.ts";
import { makeFolder, readReplaceable, writeFileAtomic } from "../../../../../host/files.ts";
import { tryLock } from "../../../../../host/lock.ts";
import { bootId } from "../../../../../host/process-identity.ts";
import { removeTree } from "../../../../../host/remove-tree.ts";
import { unpackSquashfs, type Squashfs, type Unpacking } from "../../../../../host/squashfs.ts";
import { describeIds } from "../../../../../host/subordinate-ids.ts";

interface Seal {
  version: 1;
  /** The tree's name. */
  tree: string;
  /** A tree is never flushed to disk, so it counts only until the host restarts. */
  bootId: string;
  /** Each folder, in latin1, with its time of change. Removing a file changes that, and no cleaner can set it back. */
  folders: [path: string, ctimeMs: number][];
}

const lockPollMs = 20;

function within(tree: string, path: string): Buffer {
  return Buffer.concat([Buffer.from(tree), Buffer.from(path, "latin1")]);
}

async function foldersOf(tree: string, path = "", folders: Seal["folders"] = []): Promise<Seal["folders"]> {
  const stats = await lstat(within(tree, path)).catch(() => undefined);
  if (stats) folders.push([path, stats.ctimeMs]);
  // Some are closed to the account.
  const entries = await readdir(within(tree, path), { withFileTypes: true, encoding: "latin1" }).catch(() => []);
  for (const entry of entries) if (entry.isDirectory()) await foldersOf(tree, `${path}/${entry.name}`, folders);
  return folders;
}

function isWhole(tree: string, seal: Seal): boolean {
  const changed = ([path, ctimeMs]: Seal["folders"][number]): boolean =>
    ignoringErrors(() => lstatSync(within(tree, path)).ctimeMs) !== ctimeMs;
  return seal.bootId === bootId() && !seal.folders.some(changed);
}

/**
 * The path of a layer's tree in `folder`, whose grandparent exists. Of all who need it at once, one unpacks it. A
 * damaged tree stays for the containers that run on it, until the layer is evicted.
 */
export async function treeOf(
  layer: Squashfs,
  folder: string,
  how: () => Unpacking,
  ids: Unpacking["ids"],
): Promise<string> {
  const owners = ids ? describeIds(ids) : "own";
  const sealPath = join(folder, `${owners}.json`);
  let lock: { release(): void } | undefined;
  try {
    for (;;) {
      const seal = readReplaceable<Seal>(sealPath, 1);
      if (seal && isWhole(join(folder, seal.tree), seal)) return join(folder, seal.tree);
      const unpacking = how();
      unpacking.signal.throwIfAborted();
      if (lock) {
        if (seal && seal.bootId !== bootId()) await removeTree(join(folder, seal.tree));
        const [partial, tree] = [join(folder, "partial"), `${owners}.${randomUUID()}`];
        await removeTree(partial);
        await unpackSquashfs(layer, partial, unpacking).catch(async (error: unknown) => {
          await removeTree(partial);
          throw error;
        });
        renameSync(partial, join(folder, tree));
        const folders = await foldersOf(join(folder, tree));
        writeFileAtomic(sealPath, JSON.stringify({ version: 1, tree, bootId: bootId(), folders } satisfies Seal));
        return join(folder, tree);
      }
      makeFolder(dirname(dirname(folder)), folder, 0o700);
      const attempt = tryLock(folder, "lock");
      if ("holder" in attempt) await sleep(lockPollMs);
      else lock = attempt;
    }
  } finally {
    lock?.release();
  }
}
