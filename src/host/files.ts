import {
  closeSync,
  existsSync,
  mkdirSync,
  fstatSync,
  linkSync,
  openSync,
  readFileSync,
  readSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { open, rename, rm, writeFile } from "node:fs/promises";
import { constants } from "node:os";
import { dirname, join, relative, sep } from "node:path";
import { getSystemErrorMap } from "node:util";
import { errorCode, ignoringErrors, messageOf } from "../data/errors.ts";
import { shortHash } from "../data/hash.ts";

/** A name beside `path` that no other writer picks. */
export function temporaryPath(path: string): string {
  return `${path}.${process.pid}-${Math.random().toString(36).slice(2)}.tmp`;
}

/** The disk, its inodes or the user's quota are used up. */
export function isOutOfRoom(error: unknown): boolean {
  const { errno } = (error ?? {}) as NodeJS.ErrnoException;
  return errno === -constants.errno.ENOSPC || errno === -constants.errno.EDQUOT;
}

/** Node.js has no words for the first three, and speaks of a socket where a FUSE mount has lost its daemon. */
const meanings = new Map([
  [-constants.errno.ENOEXEC, "exec format error"],
  [-constants.errno.EDQUOT, "disk quota exceeded"],
  [-constants.errno.ESTALE, "stale file handle"],
  [-constants.errno.ENOTCONN, "the mount is not connected"],
]);

/** What a system error means, without the call and the path that its message has. */
export function meaningOf(error: unknown): string {
  const { errno = 0 } = (error ?? {}) as NodeJS.ErrnoException;
  return meanings.get(errno) ?? getSystemErrorMap().get(errno)?.[1] ?? messageOf(error);
}

/** Names the file and not its temporary twin, so that a repeated failure reads the same. */
function writeError(path: string, error: unknown): Error {
  const { code, errno } = error as NodeJS.ErrnoException;
  return Object.assign(new Error(`cannot write ${path}: ${meaningOf(error)}`), { code, errno });
}

/** If this fails too, the failure that led here says more. */
function discard(path: string): void {
  ignoringErrors(() => rmSync(path, { force: true }));
}

/** Makes `path` and the folders above it, but never `base`: if that is missing, its file system may not be mounted. */
export function makeFolder(base: string, path: string, mode?: number): void {
  let made = base;
  for (const name of relative(base, path).split(sep)) {
    try {
      mkdirSync((made = join(made, name)), mode);
    } catch (error) {
      if (errorCode(error) !== "EEXIST") throw error;
    }
  }
}

/** Replaces a file so that a reader, or a crash, finds the old content or the new and never a part. */
export function writeFileAtomic(path: string, content: string | Uint8Array, mode = 0o600): void {
  const temporary = temporaryPath(path);
  try {
    writeFileSync(temporary, content, { flag: "wx", mode, flush: true });
    renameSync(temporary, path);
  } catch (error) {
    discard(temporary);
    throw writeError(path, error);
  }
}

/** The same without blocking. Once it has resolved, not even a power cut brings the old content back. */
export async function writeFileDurable(path: string, content: string): Promise<void> {
  const temporary = temporaryPath(path);
  try {
    await writeFile(temporary, content, { flag: "wx", mode: 0o600, flush: true });
    await rename(temporary, path);
  } catch (error) {
    await rm(temporary, { force: true }).catch(() => {});
    throw writeError(path, error);
  }
  await syncFolder(dirname(path));
}

/** Adds to a file, which it makes if need be. Once it has resolved, not even a power cut takes the text away. */
export async function appendDurable(path: string, text: string): Promise<void> {
  await writeFile(path, text, { flag: "a", mode: 0o600, flush: true });
  await syncFolder(dirname(path));
}

async function syncFolder(path: string): Promise<void> {
  const folder = await open(path);
  await folder.sync().finally(() => folder.close());
}

/** Writes a file that is named by its content, so that a new version changes nothing under a reader of the old. */
export function installByHash(folder: string, stem: string, extension: string, content: string | Uint8Array): string {
  const path = join(folder, `${stem}-${shortHash(content, 16)}.${extension}`);
  if (!existsSync(path)) writeFileAtomic(path, content);
  return path;
}

/** Makes a file that appears whole, unless there is one. Of two that try, on any hosts, one gets true. */
export function createExclusive(path: string, content: string): boolean {
  const temporary = temporaryPath(path);
  try {
    writeFileSync(temporary, content, { mode: 0o600 });
    linkSync(temporary, path);
    return true;
  } catch (error) {
    if (errorCode(error) === "EEXIST" || existsSync(path)) return false;
    throw writeError(path, error);
  } finally {
    discard(temporary);
  }
}

/** Opening a folder makes an NFS client ask whether it has changed, in place of trusting what it remembers. */
export function refreshFolder(path: string): void {
  closeSync(openSync(path, "r"));
}

/** Gives undefined only when there is no such file: any other failure throws. */
export function readIfExists(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    if (errorCode(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** The end of a file that only explains something, so "" if it cannot be read. */
export function readTail(path: string, bytes: number): string {
  try {
    const fd = openSync(path, "r");
    try {
      const tail = Buffer.alloc(bytes);
      return tail.toString("utf8", 0, readSync(fd, tail, 0, bytes, Math.max(0, fstatSync(fd).size - bytes)));
    } finally {
      closeSync(fd);
    }
  } catch {
    return "";
  }
}

export class DamagedFileError extends Error {}

/** Reads a JSON file of ours. A damaged file, or one in another format version, throws and is left as it is. */
export function readVersioned<T extends { version: number }>(path: string, version: T["version"]): T | undefined {
  const text = readIfExists(path);
  if (text === undefined) return undefined;
  let value: Partial<T> | null;
  try {
    value = JSON.parse(text) as Partial<T> | null;
  } catch {
    throw new DamagedFileError(`${path} is damaged: it is not JSON`);
  }
  if (typeof value?.version !== "number") throw new DamagedFileError(`${path} is damaged: it names no format version`);
  if (value.version !== version) {
    throw new Error(`${path} has format version ${value.version}, and this farlet reads version ${version}`);
  }
  return value as T;
}

/** For a file that can be made anew: a damaged one counts as absent. One of another format version still throws. */
export function readReplaceable<T extends { version: number }>(path: string, version: T["version"]): T | undefined {
  try {
    return readVersioned<T>(path, version);
  } catch (error) {
    if (error instanceof DamagedFileError) return undefined;
    throw error;
  }
}
