import {
  closeSync,
  fchmodSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { posix } from "node:path";
import { ignoringErrors } from "../../../data/errors.ts";
import type { FileSpec } from "../../protocol/volume-spec.ts";
import type { Handle } from "./handle.ts";
import { segments } from "./paths.ts";
import { openWithin } from "./walk.ts";

/** Programs that reload their configuration watch for these names. */
export const dataLink = "..data";
const nextLink = "..data_tmp";

/** Fills a new folder. */
export function writeFiles(folder: Handle, files: readonly FileSpec[]): void {
  for (const { path, mode, base64 } of files) {
    const options = { missing: { kind: "directory", mode: 0o755 }, folderMode: 0o755 } as const;
    openWithin(folder, posix.dirname(path), options).use((parent) => {
      if (!parent.stats.isDirectory()) throw new Error(`${path} lies in another file`);
      const fd = openSync(parent.entry(posix.basename(path)), "wx", 0o600);
      try {
        writeFileSync(fd, Buffer.from(base64, "base64"));
        fchmodSync(fd, mode & 0o777);
      } finally {
        closeSync(fd);
      }
    });
  }
}

function countFiles(path: string): number {
  const entries = readdirSync(path, { withFileTypes: true });
  return entries.reduce((sum, entry) => sum + (entry.isDirectory() ? countFiles(`${path}/${entry.name}`) : 1), 0);
}

function isFile({ stats, self }: Handle, { mode, base64 }: FileSpec): boolean {
  return stats.isFile() && Number(stats.mode & 0o777n) === mode && readFileSync(self, "base64") === base64;
}

/** What cannot be read counts as changed. */
function isPublished(volume: Handle, files: readonly FileSpec[]): boolean {
  try {
    return openWithin(volume, dataLink).use(
      (version) =>
        countFiles(version.self) === files.length &&
        files.every((file) => openWithin(version, file.path).use((found) => isFile(found, file))),
    );
  } catch {
    return false;
  }
}

function discard(volume: Handle, version: string): void {
  // NFS keeps a file that a container still has open. The next update tries again, or it goes with the pod.
  ignoringErrors(() => rmSync(volume.entry(version), { recursive: true, force: true }));
}

function swapIn(volume: Handle, files: readonly FileSpec[]): void {
  const time = new Date().toISOString().slice(0, 19).replaceAll(/\D/g, "_");
  const version = `..${time}.${Math.floor(Math.random() * 2 ** 32)}`;
  try {
    volume.folder(version, 0o755).use((folder) => writeFiles(folder, files));
    rmSync(volume.entry(nextLink), { force: true });
    symlinkSync(version, volume.entry(nextLink));
    renameSync(volume.entry(nextLink), volume.entry(dataLink));
  } catch (error) {
    discard(volume, version);
    throw error;
  }
}

/** Leaves what is neither a link nor a version: those are the mount points of nested mounts. */
function tidy(volume: Handle, files: readonly FileSpec[]): void {
  const names = new Set(files.flatMap(({ path }) => segments(path).slice(0, 1)));
  const current = [dataLink, readlinkSync(volume.entry(dataLink))];
  const entries = readdirSync(volume.self, { withFileTypes: true }).filter(({ name }) => !current.includes(name));
  const present = new Set(entries.map(({ name }) => name));
  for (const name of names) if (!present.has(name)) symlinkSync(`${dataLink}/${name}`, volume.entry(name));
  for (const entry of entries) {
    if (entry.isSymbolicLink()) {
      if (!names.has(entry.name)) unlinkSync(volume.entry(entry.name));
    } else if (/^\.\.\d{4}_/.test(entry.name)) discard(volume, entry.name);
  }
}

/**
 * Makes the files the volume's content in one step, as the kubelet does: each top-level name is a link through
 * `..data`, which is swapped to a new folder. Whatever a crash in the middle left is mended by the next call.
 */
export function publish(volume: Handle, files: readonly FileSpec[]): void {
  if (!isPublished(volume, files)) swapIn(volume, files);
  tidy(volume, files);
}
