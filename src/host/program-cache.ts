import { statSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import { readVersioned, writeFileAtomic } from "./files.ts";
import { type Paths, pathsIn, type Software } from "./software.ts";

/** Written last: a folder without it is an install that was interrupted. */
interface Receipt {
  version: 1;
  sizes: Record<string, number | undefined>;
}

const receiptName = "farlet-receipt.json";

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
