import { existsSync, lstatSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { lstat, readdir, stat } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { errorCode, ignoringErrors } from "../../data/errors.ts";
import { makeFolder, readVersioned } from "../../host/files.ts";
import { removeTree, removeTreeNow } from "../../host/remove-tree.ts";

/** Whose a folder in memory is. No volume can have this name. */
const ownerFile = "owner.json";

interface Owner {
  version: 1;
  podFolder: string;
  /** Of the folder above, by which we know that the path means to us what it did to the owner. */
  parentInode: string;
}

function prefix(): string {
  return `farlet-${process.geteuid?.()}-`;
}

export const sharedMemory = "/dev/shm";

/** Where a pod's folder in memory is, if it has one. */
export function memoryPath(shared: string, uid: string): string {
  return join(shared, prefix() + encodeURIComponent(uid));
}

/** Another user may have taken the name first. Once it is ours, the sticky bit keeps others from replacing it. */
export function isOurs(path: string): boolean {
  try {
    const { mode } = statSync(dirname(path));
    const stats = lstatSync(path);
    const isSafe = (mode & 0o022) === 0 || (mode & 0o1000) !== 0;
    return isSafe && stats.isDirectory() && stats.uid === process.geteuid?.() && (stats.mode & 0o077) === 0;
  } catch {
    return false;
  }
}

async function isAbandoned(path: string, knownParent: string | undefined): Promise<boolean> {
  const owner = isOurs(path) && readVersioned<Owner>(join(path, ownerFile), 1);
  if (!owner || (knownParent && dirname(owner.podFolder) !== knownParent)) return false;
  if ((await lstat(owner.podFolder).catch(errorCode)) !== "ENOENT") return false;
  if (knownParent) return true;
  return `${(await stat(dirname(owner.podFolder), { bigint: true })).ino}` === owner.parentInode;
}

/**
 * Frees the memory of pods that were removed with no supervisor on this host to do it. Never rejects. `knownParent` is
 * a folder of pods that the caller knows to be the right one, though it may have been made anew. Only its pods
 * are then looked at, since another's file system may hang.
 */
export async function sweepMemory(shared: string, knownParent?: string): Promise<void> {
  for (const name of await readdir(shared).catch(() => [])) {
    try {
      if (name.startsWith(prefix()) && (await isAbandoned(join(shared, name), knownParent)))
        await removeTree(join(shared, name));
    } catch {
      // A look-up that fails does not say that the pod is gone.
    }
  }
}

const sweptAt = new Map<string, number>();
const sweepEveryMs = 60_000;

/** A sweep looks at every pod of the host, so a process that starts many does not sweep for each. */
function sweepIfDue(shared: string): void {
  if (performance.now() - (sweptAt.get(shared) ?? -Infinity) < sweepEveryMs) return;
  sweptAt.set(shared, performance.now());
  void sweepMemory(shared);
}

/** A pod's private folder in memory. Its name follows from the pod, so a later supervisor finds it. */
export class MemoryFolder {
  readonly #inMemory: string;
  readonly #podFolder: string;
  readonly #onDisk: string;
  #claimed = false;

  /** `shared` is a tmpfs that all users of the host may write to. */
  constructor(shared: string, uid: string, podFolder: string, onDisk: string) {
    this.#inMemory = memoryPath(shared, uid);
    this.#podFolder = resolve(podFolder);
    this.#onDisk = onDisk;
  }

  /** Where the folder is, or would be. */
  get path(): string {
    return existsSync(this.#onDisk) ? this.#onDisk : this.#inMemory;
  }

  /** Makes the folder. A pod that once had to use the disk stays there, since its data does. */
  make(): string {
    if (!existsSync(this.#onDisk) && this.reserve()) {
      sweepIfDue(dirname(this.#inMemory));
      return this.claim();
    }
    makeFolder(this.#podFolder, resolve(this.#onDisk), 0o700);
    return this.#onDisk;
  }

  /** Makes the folder in memory, if that can be done safely. */
  reserve(): string | undefined {
    // If this fails it is there already, or cannot be: the check tells which.
    ignoringErrors(() => mkdirSync(this.#inMemory, 0o700));
    return isOurs(this.#inMemory) ? this.#inMemory : undefined;
  }

  /** Frees the memory at once, as far as it can. The rest goes with the pod. */
  drop(): void {
    if (isOurs(this.#inMemory)) ignoringErrors(() => removeTreeNow(this.#inMemory));
  }

  async remove(): Promise<void> {
    if (isOurs(this.#inMemory)) await removeTree(this.#inMemory);
    await removeTree(this.#onDisk);
  }

  /** Says whose it is, so that it is freed once the pod's folder has gone. */
  claim(): string {
    if (this.#claimed) return this.#inMemory;
    this.#claimed = true;
    try {
      const parentInode = `${statSync(dirname(this.#podFolder), { bigint: true }).ino}`;
      const owner: Owner = { version: 1, podFolder: this.#podFolder, parentInode };
      writeFileSync(join(this.#inMemory, ownerFile), JSON.stringify(owner));
    } catch {
      // A full tmpfs must not keep a pod from starting that may never use it.
      this.#claimed = false;
    }
    return this.#inMemory;
  }
}
