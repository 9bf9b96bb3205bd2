import { errorCode } from "../../../data/errors.ts";
import type { SubordinateIds } from "../../../host/subordinate-ids.ts";
import { doAsOwnerNow } from "./as-owner.ts";
import { readEnvFile } from "./env-file.ts";
import { Handle } from "./handle.ts";
import { openWithin, type WalkOptions } from "./walk.ts";

/** A container may swap `path` for a symlink, so whoever uses it checks `dev` and `ino`. */
export interface Found {
  /** On the host, with no symlinks in it. */
  path: string;
  isDirectory: boolean;
  dev: bigint;
  ino: bigint;
  /** Of a file of variables. */
  text?: string;
}

export interface Walk extends WalkOptions {
  path: string;
  reads?: boolean;
}

export function foundAt({ stats, realPath }: Handle): Found {
  return { path: realPath, isDirectory: stats.isDirectory(), dev: stats.dev, ino: stats.ino };
}

/** Throws unless it is still the same. */
export function reopen({ path, dev, ino }: Found): Handle {
  const handle = Handle.trusted(path);
  if (handle.stats.dev === dev && handle.stats.ino === ino) return handle;
  handle.close();
  throw new Error(`${path} has changed meanwhile`);
}

export const walkTask = {
  name: "walk",
  run: (root: Found, { path, reads, ...options }: Walk): Found =>
    reopen(root).use((handle) =>
      openWithin(handle, path, options).use((end) => ({ ...foundAt(end), ...(reads && { text: readEnvFile(end) }) })),
    ),
};

/** With `ids`, it also gets through a folder that another user of the pod has closed. */
export function findWithin(root: Found, request: Walk, ids: SubordinateIds | undefined): Found {
  try {
    return walkTask.run(root, request);
  } catch (error) {
    if (!ids || errorCode(error) !== "EACCES") throw error;
    return doAsOwnerNow(ids, walkTask, [root, request]);
  }
}
