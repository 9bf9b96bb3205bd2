import { resolve } from "node:path";
import { inCache } from "../../host/program-cache.ts";
import type { Paths, Software } from "../../host/software.ts";
import type { Progress } from "../progress.ts";
import { withCacheLocked } from "./cache-lock.ts";
import { install } from "./install.ts";
import { inNamedFolder, onPath } from "./on-host.ts";
import type { Search } from "./search.ts";

export interface FindOptions {
  /** Default: `FARLET_BIN_DIR`. An empty string names none. */
  binDir?: string;
  env?: NodeJS.ProcessEnv;
  progress?: Progress;
  signal?: AbortSignal;
}

/** Looks in the named folder, on PATH and in the cache, and installs into the cache what is in none of them. */
export async function findPrograms<Wanted extends Software>(
  wanted: Wanted[],
  { binDir, env = process.env, progress = () => {}, signal }: FindOptions = {},
): Promise<Paths<Wanted["programs"][number]>> {
  const search: Search = { env, progress, signal };
  const named = binDir ?? env.FARLET_BIN_DIR;
  const paths: Paths = {};
  const missing: Software[] = [];
  for (const software of wanted) {
    const found =
      (named ? await inNamedFolder(software, resolve(named), search) : undefined) ??
      (software.cacheFirst ? undefined : await onPath(software, search)) ??
      inCache(software, env);
    if (found) Object.assign(paths, found);
    else missing.push(software);
  }
  if (missing.length > 0) {
    await withCacheLocked(search, async (scratch) => {
      for (const software of missing) {
        // The process that we waited for may have installed it.
        Object.assign(paths, inCache(software, env) ?? (await install(software, scratch, search)));
      }
    });
  }
  return paths as Paths<Wanted["programs"][number]>;
}
