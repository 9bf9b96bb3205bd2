/** A container of another user may have closed a folder of a volume to the account. A child of the supervisor then walks it. */

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { deserialize, serialize } from "node:v8";
import { errorCode } from "../../../data/errors.ts";
import { systemPath } from "../../../host/run-to-end.ts";
import { asOwner, type SubordinateIds } from "../../../host/subordinate-ids.ts";
import { readEnvFile } from "./env-file.ts";
import { causeOf, Handle } from "./handle.ts";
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

type Answer = { found: Found } | { message: string; code: string | undefined };

/** The supervisor's first argument that makes it this child. */
export const walkFlag = "--walk";

export function foundAt({ stats, realPath }: Handle): Found {
  return { path: realPath, isDirectory: stats.isDirectory(), dev: stats.dev, ino: stats.ino };
}

function walk(root: Handle, { path, reads, ...options }: Walk): Found {
  return openWithin(root, path, options).use((end) => ({ ...foundAt(end), ...(reads && { text: readEnvFile(end) }) }));
}

/** Throws unless it is still the same. */
export function reopen({ path, dev, ino }: Found): Handle {
  const handle = Handle.trusted(path);
  if (handle.stats.dev === dev && handle.stats.ino === ino) return handle;
  handle.close();
  throw new Error(`${path} has changed meanwhile`);
}

export function findWithin(root: Found, request: Walk, ids: SubordinateIds | undefined): Found {
  try {
    return reopen(root).use((handle) => walk(handle, request));
  } catch (error) {
    if (!ids || errorCode(error) !== "EACCES") throw error;
  }
  const [program = "", ...args] = asOwner(ids, [process.execPath, process.argv[1] ?? "", walkFlag]);
  const options = {
    input: serialize([root, request]),
    env: { PATH: systemPath },
    stdio: "pipe",
    timeout: 60_000,
  } as const;
  const answer = deserialize(execFileSync(program, args, options)) as Answer;
  if ("found" in answer) return answer.found;
  throw Object.assign(new Error(answer.message), answer);
}

export async function answerWalk(): Promise<void> {
  const [root, request] = deserialize(readFileSync(0)) as [Found, Walk];
  let answer: Answer;
  try {
    answer = { found: reopen(root).use((handle) => walk(handle, request)) };
  } catch (error) {
    answer = { message: causeOf(error), code: errorCode(error) };
  }
  await new Promise((written) => process.stdout.write(serialize(answer), written));
}
