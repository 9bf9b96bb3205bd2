import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { sleep } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import { tryLock } from "../../host/lock.ts";
import { cacheDir } from "../../host/program-cache.ts";
import { removeTree } from "../../host/remove-tree.ts";
import type { Search } from "./search.ts";

const waitForLockMs = 60 * 60_000;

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
