import { dirname, join, posix } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { errorCode } from "../../../data/errors.ts";
import { makeFolder } from "../../../host/files.ts";
import { removeTree } from "../../../host/remove-tree.ts";
import type { SubordinateIds } from "../../../host/subordinate-ids.ts";
import type { VolumeMount } from "../../../kube/api/types.ts";
import { whyNotForSecrets } from "../../protocol/lasting-memory.ts";
import { MemoryFolder, sharedMemory } from "../../protocol/memory-folder.ts";
import type { FileVariable, FsGroup } from "../../protocol/pod-folder.ts";
import type { VolumeSpec } from "../../protocol/volume-spec.ts";
import { ContainerConfigError } from "../runtime.ts";
import { doAsOwner } from "./as-owner.ts";
import { valueIn } from "./env-file.ts";
import { findWithin, foundAt, type Found } from "./find-within.ts";
import { groupTask, type GroupTarget } from "./fs-group.ts";
import { causeOf, Handle } from "./handle.ts";
import { openHostPath } from "./host-path.ts";
import { below, isWithin, segments } from "./paths.ts";
import { publish } from "./publish.ts";
import { Snapshots } from "./snapshots.ts";

/** One bind mount. */
export interface MountSource extends Found {
  /** In the container: absolute and normalized. */
  target: string;
  readOnly: boolean;
}

interface OpenMount {
  volume: VolumeSpec;
  found: Found;
  target: string;
}

function explained<T>(what: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw new Error(`${what}: ${causeOf(error)}`, { cause: error });
  }
}

function subPathOf(volume: string, container: string, open: () => Found): Found {
  try {
    return open();
  } catch (error) {
    const what = `failed to prepare subPath for volumeMount "${volume}" of container "${container}"`;
    throw new ContainerConfigError(what, { cause: new Error(causeOf(error)) });
  }
}

function setUpFailed(name: string): string {
  return `MountVolume.SetUp failed for volume "${name}" `;
}

/** No volume can have this name. */
const secretCopies = "sub.paths";

function holdsDataInMemory(volume: VolumeSpec): boolean {
  return volume.type === "emptyDir" && volume.medium === "Memory";
}

function mayWrite(volume: VolumeSpec): boolean {
  return volume.type !== "hostPath" || !volume.readOnly;
}

/** An absolute symlink means something else in the container than here, so none is followed. */
function makeMountPoint(parent: OpenMount, child: OpenMount, ids: SubordinateIds | undefined): void {
  const kind = child.found.isDirectory ? "directory" : "file";
  const path = below(parent.target, child.target)?.join("/") ?? "";
  const making = { missing: { kind, mode: kind === "file" ? 0o644 : 0o755 }, folderMode: 0o755 } as const;
  const what = `cannot mount volume "${child.volume.name}" at ${child.target}, in volume "${parent.volume.name}"`;
  explained(what, () => {
    const { isDirectory } = findWithin(parent.found, { path, ...(mayWrite(parent.volume) && making) }, ids);
    if (isDirectory !== child.found.isDirectory) throw new Error(`${path} is not a ${kind}`);
  });
}

/** The volumes of one pod on this host. */
export class PodVolumes {
  readonly #folder: string;
  readonly #memory: MemoryFolder;
  readonly #snapshots: Snapshots;
  /** What each volume was last set up as. */
  readonly #ready = new Map<string, VolumeSpec>();
  readonly #keepsSecrets: boolean;
  /** The volumes that have been given to the pod's `fsGroup`, or are being. */
  readonly #grouped = new Map<string, Promise<void>>();
  #ids: SubordinateIds | undefined;
  #cleared = false;

  constructor(podFolderPath: string, uid: string, shared = sharedMemory) {
    this.#keepsSecrets = whyNotForSecrets(shared) === undefined;
    this.#folder = join(podFolderPath, "volumes");
    this.#memory = new MemoryFolder(shared, uid, podFolderPath, join(this.#folder, "memory"));
    this.#snapshots = new Snapshots(podFolderPath, "volumes/subpaths");
  }

  /** Sets up what is new or has changed. One volume's failure is thrown after the others have had their turn. */
  sync(volumes: readonly VolumeSpec[]): void {
    const failures: unknown[] = [];
    for (const volume of this.#cleared ? [] : volumes) {
      try {
        if (!isDeepStrictEqual(volume, this.#ready.get(volume.name))) {
          explained(setUpFailed(volume.name), () =>
            this.#open(volume).use((root) => volume.type === "files" && publish(root, volume.files)),
          );
        }
        this.#ready.set(volume.name, volume);
      } catch (error) {
        failures.push(error);
      }
    }
    if (failures.length > 0) throw failures[0];
  }

  /** For a pod of several users, before each container starts. A path of the host never gets the `fsGroup`. */
  async useIds(ids: SubordinateIds, fsGroup: FsGroup | undefined, signal: AbortSignal): Promise<void> {
    this.#ids = ids;
    if (!fsGroup || fsGroup.gid > ids.gids.count) return;
    const fresh = [...this.#ready.values()].filter(
      (volume) =>
        !this.#grouped.has(volume.name) && (volume.type !== "hostPath" || (volume.provisioned && mayWrite(volume))),
    );
    const targets = fresh.flatMap((volume): GroupTarget[] => [
      { ...this.#open(volume).use(foundAt), writes: volume.type !== "files" },
      ...(volume.type === "files"
        ? [{ ...Handle.trusted(this.#snapshotsOf(volume).make()).use(foundAt), writes: false }]
        : []),
    ]);
    const given = targets.length > 0 ? doAsOwner(ids, groupTask, [targets, fsGroup], signal) : Promise.resolve();
    given.catch(() => fresh.forEach(({ name }) => this.#grouped.delete(name)));
    for (const { name } of fresh) this.#grouped.set(name, given);
    await Promise.all(this.#grouped.values());
  }

  /** Whether the volume is set up, if perhaps not as it was last asked for. */
  has(name: string): boolean {
    return this.#ready.has(name);
  }

  /** Those that are set up. */
  emptyDirs(): { name: string; path: string; inMemory: boolean }[] {
    return [...this.#ready.values()].flatMap(({ name, ...volume }) => {
      if (volume.type !== "emptyDir") return [];
      const inMemory = volume.medium === "Memory";
      return { name, inMemory, path: join(inMemory ? this.#memory.path : join(this.#folder, "disk"), name) };
    });
  }

  /**
   * What to mount for a container that is about to start, parents before children, with the children's mount points
   * made. It drops the copies that were made for the subPaths of its last instance.
   */
  sources(mounts: readonly VolumeMount[], container: string): MountSource[] {
    this.#snapshots.release(container);
    new Snapshots(this.#memory.path, secretCopies).release(container);
    const byTarget = new Map(mounts.map((mount) => [posix.resolve("/", mount.mountPath), mount]));
    const ordered = [...byTarget].sort(([a], [b]) => segments(a).length - segments(b).length);
    const opened: OpenMount[] = [];
    return ordered.map(([target, mount]) => {
      const volume = this.#ready.get(mount.name);
      if (!volume) throw new Error(`volume "${mount.name}" is not set up`);
      if (target === "/") throw new Error(`volume "${mount.name}" cannot be mounted at /`);
      const parent = opened.findLast((other) => isWithin(other.target, target));
      const found = this.#openMount(volume, mount.subPath ?? "", container);
      opened.push({ volume, found, target });
      if (parent) makeMountPoint(parent, { volume, found, target }, this.#ids);
      return { ...found, target, readOnly: mount.readOnly === true || volume.type === "files" || !mayWrite(volume) };
    });
  }

  /** The value of a `fileKeyRef`, or undefined if it is optional and missing. */
  fileValue({ name, volumeName, path, key, optional }: FileVariable): string | undefined {
    const volume = this.#ready.get(volumeName);
    let value: string | undefined;
    try {
      const text = volume && findWithin(this.#open(volume).use(foundAt), { path, reads: true }, this.#ids).text;
      value = valueIn(text ?? "", key);
    } catch (error) {
      if (!optional || errorCode(error) !== "ENOENT")
        throw new ContainerConfigError(`couldn't parse env file "${path}" for ${name}`, {
          cause: new Error(causeOf(error)),
        });
    }
    if (value !== undefined || optional) return value;
    throw new ContainerConfigError(`environment variable key "${key}" not found in file "${path}"`, {
      cause: new Error(`the variable ${name} is not optional`),
    });
  }

  /** The folder that the pod's containers share as /dev/shm. */
  sharedMemory(): string {
    const memory = Handle.trusted(this.#memory.make());
    return memory.use(() => memory.folder("dev.shm", 0o1777)).use(({ realPath }) => realPath);
  }

  /** For a pod that is left to a later supervisor, perhaps on another host: only its volumes' data keeps its memory. */
  leave(): void {
    if (![...this.#ready.values()].some(holdsDataInMemory)) this.#memory.drop();
  }

  /** Removes all that the pod's volumes hold, but for host paths. No container may be running. */
  async clear(): Promise<void> {
    this.#cleared = true;
    this.#ready.clear();
    await this.#memory.remove().finally(() => removeTree(this.#folder));
  }

  #isSecretInMemory(volume: VolumeSpec): boolean {
    return volume.type === "files" && volume.secret === true && this.#keepsSecrets;
  }

  #open(volume: VolumeSpec): Handle {
    if (volume.type === "hostPath") return openHostPath(volume);
    const inMemory = holdsDataInMemory(volume) || this.#isSecretInMemory(volume);
    const home = inMemory ? this.#memory.make() : join(this.#folder, "disk");
    if (!inMemory) makeFolder(dirname(this.#folder), home, 0o700);
    return Handle.trusted(home).use((folder) => folder.folder(volume.name, inMemory ? 0o1777 : 0o777));
  }

  #snapshotsOf(volume: VolumeSpec): Snapshots {
    return this.#isSecretInMemory(volume) ? new Snapshots(this.#memory.make(), secretCopies) : this.#snapshots;
  }

  #openMount(volume: VolumeSpec, subPath: string, container: string): Found {
    const open = (): Handle => explained(setUpFailed(volume.name), () => this.#open(volume));
    const isSecret = volume.type === "files" && this.#isSecretInMemory(volume);
    // A clean-up of the host's may have taken the files.
    if (isSecret) open().use((root) => publish(root, volume.files));
    if (segments(subPath).length === 0) return open().use(foundAt);
    const prepared = (work: () => Found): Found => subPathOf(volume.name, container, work);
    if (volume.type === "files")
      return prepared(() => this.#snapshotsOf(volume).take(container, volume.files, subPath).use(foundAt));
    return open().use((root) => {
      // The kubelet gives a new folder the mode of its volume.
      const mode = Number(root.stats.mode & 0o7777n);
      const making = mayWrite(volume) && ({ missing: { kind: "directory", mode }, folderMode: mode } as const);
      const rootPaths = volume.type === "hostPath" ? [volume.path, root.realPath] : [];
      return prepared(() => findWithin(foundAt(root), { path: subPath, ...making, rootPaths }, this.#ids));
    });
  }
}
