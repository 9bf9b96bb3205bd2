import { mkdirSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import { sleep } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import { readVersioned, writeFileAtomic } from "../../host/files.ts";
import { tryLock } from "../../host/lock.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { pathsIn } from "./on-host.ts";
import type { Paths, Search } from "./search.ts";
import type { Software } from "./software.ts";

/** Written last: a folder without it is an install that was interrupted. */
interface Receipt {
  version: 1;
  sizes: Record<string, number | undefined>;
}

const receiptName = "farlet-receipt.json";
const waitForLockMs = 60 * 60_000;

export function cacheDir(env: NodeJS.ProcessEnv): string {
  if (env.FARLET_CACHE_DIR) return resolve(env.FARLET_CACHE_DIR);
  if (env.XDG_CACHE_HOME && isAbsolute(env.XDG_CACHE_HOME)) return join(env.XDG_CACHE_HOME, "farlet");
  return join(env.HOME || homedir(), ".cache", "farlet");
}

/** Where a piece of software is installed. It cannot be built elsewhere and moved: conda writes the path into files. */
export function prefixOf(software: Software, env: NodeJS.ProcessEnv): string {
  return join(cacheDir(env), "programs", `${software.name}-${software.version}-${process.arch}`);
}

/** Gives undefined unless the install was finished and its programs are still whole. */
export function inCache(software: Software, env: NodeJS.ProcessEnv): Paths | undefined {
  const prefix = prefixOf(software, env);
  const paths = pathsIn(join(prefix, "bin"), software);
  try {
    const receipt = readVersioned<Receipt>(join(prefix, receiptName), 1);
    const whole = Object.entries(paths).every(([program, path]) => statSync(path).size === receipt?.sizes[program]);
    return whole ? paths : undefined;
  } catch {
    // Whatever is wrong with a cache, installing again either mends it or names the cause.
    return undefined;
  }
}

export function writeReceipt(prefix: string, paths: Paths): void {
  const sizes = Object.fromEntries(Object.entries(paths).map(([program, path]) => [program, statSync(path).size]));
  writeFileAtomic(join(prefix, receiptName), JSON.stringify({ version: 1, sizes } satisfies Receipt), 0o644);
}

/** Runs `work` as the cache's only writer, with a scratch folder that is empty before and removed after. */
export async function withCacheLocked<T>(search: Search, work: (scratch: string) => Promise<T>): Promise<T> {
  const dir = join(cacheDir(search.env), "programs");
  const lock = await waitForLock(dir, search);
  const scratch = join(dir, "scratch");
  try {
    await removeTree(scratch);
    mkdirSync(scratch);
    return await work(scratch);
  } finally {
    await removeTree(scratch).finally(() => lock.release());
  }
}

async function waitForLock(dir: string, { progress, signal }: Search): Promise<{ release(): void }> {
  const deadline = performance.now() + waitForLockMs;
  for (let first = true; ; first = false) {
    signal?.throwIfAborted();
    let attempt;
    try {
      mkdirSync(dir, { recursive: true, mode: 0o755 });
      attempt = tryLock(dir, "lock");
    } catch (error) {
      throw new Error(`cannot write to the cache (set FARLET_CACHE_DIR to use another): ${messageOf(error)}`, {
        cause: error,
      });
    }
    if (!("holder" in attempt)) return attempt;
    const holder = `process ${attempt.holder.pid}, which is installing into ${dir}`;
    if (first) progress(`Waiting for ${holder}`, "step");
    if (performance.now() > deadline) throw new Error(`gave up waiting for ${holder}`);
    await sleep(200, signal);
  }
}
