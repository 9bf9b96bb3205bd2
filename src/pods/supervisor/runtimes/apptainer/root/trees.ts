/** Layers that are unpacked on this host. A seal beside each tree tells whether it is still whole. */

import { randomUUID } from "node:crypto";
import { renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { sleep } from "../../../../../async/time.ts";
import { makeFolder, readReplaceable, writeFileAtomic } from "../../../../../host/files.ts";
import { tryLock } from "../../../../../host/lock.ts";
import { bootId } from "../../../../../host/process-identity.ts";
import { removeTree } from "../../../../../host/remove-tree.ts";
import { unpackSquashfs, type Squashfs, type Unpacking } from "../../../../../host/squashfs.ts";
import { describeIds } from "../../../../../host/subordinate-ids.ts";
import { isUnbroken, sealOf, type Seal } from "../../../../../images/layers/seal.ts";
import { useOwnGroup } from "./own-group.ts";

interface SealFile {
  version: 1;
  /** The tree's name. */
  tree: string;
  /** A tree is never flushed to disk, so it counts only until the host restarts. */
  bootId: string;
  folders: Seal;
}

const lockPollMs = 20;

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
      const seal = readReplaceable<SealFile>(sealPath, 1);
      if (seal?.bootId === bootId() && isUnbroken(join(folder, seal.tree), seal.folders))
        return join(folder, seal.tree);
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
        const folders = await sealOf(join(folder, tree));
        writeFileAtomic(sealPath, JSON.stringify({ version: 1, tree, bootId: bootId(), folders } satisfies SealFile));
        return join(folder, tree);
      }
      makeFolder(dirname(dirname(folder)), folder, 0o700);
      useOwnGroup(folder);
      const attempt = tryLock(folder, "lock");
      if ("holder" in attempt) await sleep(lockPollMs);
      else lock = attempt;
    }
  } finally {
    lock?.release();
  }
}
