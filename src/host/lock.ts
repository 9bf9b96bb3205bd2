import { existsSync, readdirSync, readlinkSync, rmSync, statSync, truncateSync, utimes } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { createExclusive, readIfExists } from "./files.ts";
import { bootId, identify, isAlive, type ProcessIdentity } from "./process-identity.ts";

export interface LockHolder extends ProcessIdentity {
  version: 1;
  host: string;
  pidNamespace: string;
}

export type LockAttempt = { release(): void } | { holder: LockHolder };

const folderLock = "lock";
const touchEveryMs = 5000;
/** A holder on another host or in another container cannot be looked up: it counts while it touches its file. */
const staleAfterMs = 20_000;

/**
 * Takes the lock `name` in `folder`, or tells who holds it. A holder's death frees the lock at once.
 *
 * Node.js has no `flock`. Each holder instead creates the file `name.N` with the next number, which only one can.
 * The highest number is never removed, so of two that find the same dead holder, one wins.
 */
export function tryLock(folder: string, name: string): LockAttempt {
  for (;;) {
    const last = lastGeneration(folder, name);
    const holder = liveHolder(join(folder, `${name}.${last}`));
    if (holder) return { holder };
    const path = join(folder, `${name}.${last + 1}`);
    if (!createExclusive(path, JSON.stringify(self()))) continue;
    // We may have been so slow that this number was used and cleared away meanwhile.
    if (lastGeneration(folder, name) !== last + 1) {
      rmSync(path, { force: true });
      continue;
    }
    rmSync(join(folder, `${name}.${last}`), { force: true });
    return hold(path);
  }
}

/** Takes a folder for this process alone. `inUse` words the error, given who has it. */
export function lockFolder(folder: string, inUse: (holder: string) => string): { release(): void } {
  const lock = tryLock(folder, folderLock);
  if ("holder" in lock) throw new Error(inUse(`process ${lock.holder.pid} on ${lock.holder.host}`));
  return lock;
}

export function isFolderLocked(folder: string): boolean {
  return existsSync(folder) && lockHolder(folder, folderLock) !== undefined;
}

/** The living holder of a lock, if there is one. */
export function lockHolder(folder: string, name: string): LockHolder | undefined {
  return liveHolder(join(folder, `${name}.${lastGeneration(folder, name)}`));
}

function hold(path: string): LockAttempt {
  const touch = setInterval(() => utimes(path, new Date(), new Date(), () => {}), touchEveryMs).unref();
  return {
    release(): void {
      clearInterval(touch);
      try {
        truncateSync(path);
      } catch {
        // The folder is away or read-only, and the end of this process frees the lock too.
      }
    },
  };
}

function lastGeneration(folder: string, name: string): number {
  const numbers = readdirSync(folder)
    .filter((file) => file.startsWith(`${name}.`))
    .map((file) => Number(file.slice(name.length + 1)));
  return Math.max(0, ...numbers.filter(Number.isInteger));
}

function self(): LockHolder {
  const identity = identify(process.pid);
  if (!identity) throw new Error("farlet needs Linux with /proc mounted");
  return { version: 1, ...identity, host: hostname(), pidNamespace: readlinkSync("/proc/self/ns/pid") };
}

function liveHolder(path: string): LockHolder | undefined {
  let holder: LockHolder;
  try {
    holder = JSON.parse(readIfExists(path) ?? "") as LockHolder;
  } catch (error) {
    // The file appears whole, so one that is not JSON was released, or torn by a power cut that ended its holder.
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
  const sameBoot = holder.bootId === bootId();
  if (sameBoot && holder.pidNamespace === self().pidNamespace) return isAlive(holder) ? holder : undefined;
  if (!sameBoot && holder.host === hostname()) return undefined;
  const touched = statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  return Date.now() - touched < staleAfterMs ? holder : undefined;
}
