import { existsSync, mkdirSync, readdirSync, rmSync, statSync, type StatsFs } from "node:fs";
import { open, rm, stat, statfs } from "node:fs/promises";
import { constants } from "node:os";
import { dirname, join } from "node:path";
import { makeFolder, readVersioned, refreshFolder, writeFileDurable } from "../host/files.ts";

export function list(folder: string): { name: string; isFolder: boolean }[] {
  return readdirSync(folder, { withFileTypes: true }).map((one) => ({ name: one.name, isFolder: one.isDirectory() }));
}

export function removeFile(path: string): void {
  rmSync(path, { force: true });
}

/** Removes a file that another host may move to `claimed` at any moment. Gives false if that came first. */
export function removeUnclaimed(path: string, claimed: string): boolean {
  rmSync(path, { force: true });
  refreshFolder(dirname(claimed));
  return !existsSync(claimed);
}

/** Reads a JSON file of ours that another host may just have written. Throws if its folder is missing. */
export function readRecord(path: string, version: number): unknown {
  refreshFolder(dirname(path));
  return readVersioned(path, version);
}

/** Makes the file's private folder too, but none above that. */
export function writeInOwnFolder(path: string, text: string): Promise<void> {
  makeFolder(dirname(dirname(path)), dirname(path), 0o700);
  return writeFileDurable(path, text);
}

/** Makes a folder and those above it. Gives whether it is this user's, and no other may write to it. */
export function makePrivateFolder(path: string): boolean {
  mkdirSync(path, { recursive: true, mode: 0o700 });
  const { uid, mode } = statSync(path);
  return uid === process.geteuid?.() && (mode & 0o022) === 0;
}

export async function deviceOf(path: string): Promise<number> {
  return (await stat(path)).dev;
}

export const diskFigures: (path: string) => Promise<StatsFs> = statfs;

export interface QuotaProbe {
  gotInode: boolean;
  overQuota: boolean;
}

/** A user's quota shows in no figure that all file systems give, but it does in a write. */
export async function probeQuota(folder: string): Promise<QuotaProbe> {
  const path = join(folder, "quota-probe");
  let gotInode = false;
  try {
    const file = await open(path, "w", 0o600);
    gotInode = true;
    await file.writeFile(Buffer.alloc(4096, 1)).finally(() => file.close());
    return { gotInode, overQuota: false };
  } catch (error) {
    // Node.js 20 has no name for this error.
    return { gotInode, overQuota: (error as NodeJS.ErrnoException).errno === -constants.errno.EDQUOT };
  } finally {
    await rm(path, { force: true }).catch(() => {});
  }
}
