import { randomBytes } from "node:crypto";
import { chmod, link, mkdir, readdir, readFile, rm, rmdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { errorCode } from "../data/errors.ts";
import { readVersioned, temporaryPath } from "../host/files.ts";
import { removeTree } from "../host/remove-tree.ts";
import { oneIdentity, ownersFileOf, readOwners } from "../pods/protocol/owners.ts";

/** `storage.json`. */
interface StorageFile {
  version: 1;
  /** Tells this folder from one of the same path on another host, and from an empty mount point. */
  id: string;
}

const pendingSuffix = ".pending";

/** Whether a name is one that `volumeNameOf` gives. No other becomes part of a path. */
export function isVolumeName(name: string): boolean {
  return /^pvc-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/.test(name);
}

function ignoring(...codes: string[]): (error: unknown) => void {
  return (error) => {
    if (!codes.includes(errorCode(error) ?? "")) throw error;
  };
}

/**
 * The folder of one cluster's volumes. A volume's folder whose PersistentVolume may not exist yet has an empty file
 * `<name>.pending` beside it, so that it is found again after a crash.
 */
export interface VolumeRoot {
  root: string;
  id: string;
}

export function idFileOf(root: string): string {
  return join(root, "storage.json");
}

export function volumePath({ root }: VolumeRoot, name: string): string {
  if (!isVolumeName(name)) throw new Error(`${name} is not the name of a provisioned volume`);
  return join(root, name);
}

/** Undefined if no farlet has opened the folder. Makes nothing. */
export function volumeRootId(root: string): string | undefined {
  return readVersioned<StorageFile>(idFileOf(root), 1)?.id;
}

export async function openVolumeRoot(root: string): Promise<VolumeRoot> {
  const file = idFileOf(root);
  await mkdir(root, { recursive: true, mode: 0o700 });
  if (!readVersioned<StorageFile>(file, 1)) {
    const content: StorageFile = { version: 1, id: randomBytes(6).toString("hex") };
    const temporary = temporaryPath(file);
    await writeFile(temporary, `${JSON.stringify(content)}\n`, { flush: true });
    // Of two farlets that share the folder, the first decides.
    await link(temporary, file)
      .catch(ignoring("EEXIST"))
      .finally(() => rm(temporary));
  }
  const id = volumeRootId(root);
  if (typeof id !== "string" || !/^[0-9a-f]{12}$/.test(id)) throw new Error(`${file} is damaged: it has no id`);
  return { root, id };
}

export async function pendingVolumes({ root }: VolumeRoot): Promise<string[]> {
  const marks = (await readdir(root)).filter((entry) => entry.endsWith(pendingSuffix));
  return marks.map((mark) => mark.slice(0, -pendingSuffix.length)).filter(isVolumeName);
}

/** Makes a folder that is pending until it is committed or abandoned. */
export async function createVolume(volumes: VolumeRoot, name: string): Promise<void> {
  const path = await reach(volumes, name);
  await writeFile(path + pendingSuffix, "", { flush: true });
  await mkdir(path).catch(ignoring("EEXIST"));
  // Any user of a container may write, as in an emptyDir. The root keeps the host's other users out.
  await chmod(path, 0o777);
}

export async function commitVolume(volumes: VolumeRoot, name: string): Promise<void> {
  await rm((await reach(volumes, name)) + pendingSuffix, { force: true });
}

/** A folder with anything in it did have a volume, and stays. */
export async function abandonVolume(volumes: VolumeRoot, name: string): Promise<void> {
  await rmdir(await reach(volumes, name)).catch(ignoring("ENOENT", "ENOTEMPTY", "EEXIST"));
  await commitVolume(volumes, name);
}

export async function removeVolume(volumes: VolumeRoot, name: string): Promise<void> {
  const path = await reach(volumes, name);
  await removeTree(path).catch((error: unknown) => {
    const ids = readOwners(ownersFileOf(path)) ?? oneIdentity;
    if (ids === oneIdentity || errorCode(error) !== "EACCES") throw error;
    throw new Error(`its files belong to the subordinate ids ${ids}, which the account cannot use here`, {
      cause: error,
    });
  });
  await rm(ownersFileOf(path), { force: true });
}

/** While the file system is not mounted, every folder would seem to be gone already. */
async function reach(volumes: VolumeRoot, name: string): Promise<string> {
  const { root, id } = volumes;
  const text = await readFile(idFileOf(root), "utf8").catch(() => "");
  if (!text.includes(`"${id}"`)) throw new Error(`the volumes' folder ${root} is not there: is it mounted?`);
  return volumePath(volumes, name);
}
