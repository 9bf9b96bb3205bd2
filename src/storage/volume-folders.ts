import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { chmod, link, mkdir, readdir, readFile, rm, rmdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { errorCode } from "../data/errors.ts";
import { readVersioned, temporaryPath } from "../host/files.ts";
import { removeTree } from "../host/remove-tree.ts";

/** `storage.json`. */
interface StorageFile {
  version: 1;
  /** Tells this folder from one of the same path on another host, and from an empty mount point. */
  id: string;
}

const idFile = "storage.json";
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
 * The folders of one cluster's volumes. A folder whose PersistentVolume may not exist yet has an empty file
 * `<name>.pending` beside it, so that it is found again after a crash.
 */
export class VolumeFolders {
  readonly root: string;
  readonly id: string;

  constructor(root: string, id: string) {
    this.root = root;
    this.id = id;
  }

  static existsAt(path: string, clusterId: string): boolean {
    return existsSync(join(path, clusterId, idFile));
  }

  /** Undefined if no farlet has opened the folder for that cluster. Makes nothing. */
  static idAt(path: string, clusterId: string): string | undefined {
    return readVersioned<StorageFile>(join(path, clusterId, idFile), 1)?.id;
  }

  static async open(path: string, clusterId: string): Promise<VolumeFolders> {
    const root = join(path, clusterId);
    const file = join(root, idFile);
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
    const id = VolumeFolders.idAt(path, clusterId);
    if (typeof id !== "string" || !/^[0-9a-f]{12}$/.test(id)) throw new Error(`${file} is damaged: it has no id`);
    return new VolumeFolders(root, id);
  }

  pathOf(name: string): string {
    if (!isVolumeName(name)) throw new Error(`${name} is not the name of a provisioned volume`);
    return join(this.root, name);
  }

  async pending(): Promise<string[]> {
    const marks = (await readdir(this.root)).filter((entry) => entry.endsWith(pendingSuffix));
    return marks.map((mark) => mark.slice(0, -pendingSuffix.length)).filter(isVolumeName);
  }

  /** Makes a folder that is pending until `commit` or `abandon`. */
  async create(name: string): Promise<void> {
    const path = await this.#reach(name);
    await writeFile(path + pendingSuffix, "", { flush: true });
    await mkdir(path).catch(ignoring("EEXIST"));
    // Any user of a container may write, as in an emptyDir. The root keeps the host's other users out.
    await chmod(path, 0o777);
  }

  async commit(name: string): Promise<void> {
    await rm((await this.#reach(name)) + pendingSuffix, { force: true });
  }

  /** A folder with anything in it did have a volume, and stays. */
  async abandon(name: string): Promise<void> {
    await rmdir(await this.#reach(name)).catch(ignoring("ENOENT", "ENOTEMPTY", "EEXIST"));
    await this.commit(name);
  }

  async remove(name: string): Promise<void> {
    await removeTree(await this.#reach(name));
  }

  /** While the file system is not mounted, every folder would seem to be gone already. */
  async #reach(name: string): Promise<string> {
    const text = await readFile(join(this.root, idFile), "utf8").catch(() => "");
    if (!text.includes(`"${this.id}"`))
      throw new Error(`the volumes' folder ${this.root} is not there: is it mounted?`);
    return this.pathOf(name);
  }
}
