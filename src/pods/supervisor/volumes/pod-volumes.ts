import { dirname, join, posix } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { errorCode } from "../../../data/errors.ts";
import { makeFolder } from "../../../host/files.ts";
import { removeTree } from "../../../host/remove-tree.ts";
import type { VolumeMount } from "../../../kube/api/types.ts";
import { whyNotForSecrets } from "../../protocol/lasting-memory.ts";
import { MemoryFolder, sharedMemory } from "../../protocol/memory-folder.ts";
import type { FileVariable } from "../../protocol/pod-folder.ts";
import type { VolumeSpec } from "../../protocol/volume-spec.ts";
import { ContainerConfigError } from "../runtime.ts";
import { readEnvFile, valueIn } from "./env-file.ts";
import { causeOf, Handle } from "./handle.ts";
import { openHostPath } from "./host-path.ts";
import { below, isWithin, segments } from "./paths.ts";
import { publish } from "./publish.ts";
import { Snapshots } from "./snapshots.ts";
import { openWithin } from "./walk.ts";

/** One bind mount. A container may swap `path` for a symlink, so the runtime checks `dev` and `ino` after mounting. */
export interface MountSource {
  /** On the host, with no symlinks in it. */
  path: string;
  /** In the container: absolute and normalized. */
  target: string;
  readOnly: boolean;
  isDirectory: boolean;
  dev: bigint;
  ino: bigint;
}

interface OpenMount {
  volume: VolumeSpec;
  handle: Handle;
  target: string;
}

function explained<T>(what: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw new Error(`${what}: ${causeOf(error)}`, { cause: error });
  }
}

function subPathOf(volume: string, container: string, open: () => Handle): Handle {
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
function makeMountPoint(parent: OpenMount, child: OpenMount): void {
  const kind = child.handle.stats.isDirectory() ? "directory" : "file";
  const path = below(parent.target, child.target)?.join("/") ?? "";
  const making = { missing: { kind, mode: kind === "file" ? 0o644 : 0o755 }, folderMode: 0o755 } as const;
  const what = `cannot mount volume "${child.volume.name}" at ${child.target}, in volume "${parent.volume.name}"`;
  explained(what, () =>
    openWithin(parent.handle, path, mayWrite(parent.volume) ? making : {}).use(({ stats }) => {
      if (stats.isDirectory() !== (kind === "directory")) throw new Error(`${path} is not a ${kind}`);
    }),
  );
}

/** The volumes of one pod on this host. */
export class PodVolumes {
  readonly #folder: string;
  readonly #memory: MemoryFolder;
  readonly #snapshots: Snapshots;
  /** What each volume was last set up as. */
  readonly #ready = new Map<string, VolumeSpec>();
  readonly #keepsSecrets: boolean;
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
    try {
      return ordered.map(([target, mount]) => {
        const volume = this.#ready.get(mount.name);
        if (!volume) throw new Error(`volume "${mount.name}" is not set up`);
        if (target === "/") throw new Error(`volume "${mount.name}" cannot be mounted at /`);
        const parent = opened.findLast((other) => isWithin(other.target, target));
        const handle = this.#openMount(volume, mount.subPath ?? "", container);
        opened.push({ volume, handle, target });
        if (parent) makeMountPoint(parent, { volume, handle, target });
        const readOnly = mount.readOnly === true || volume.type === "files" || !mayWrite(volume);
        const { stats, realPath: path } = handle;
        return { path, target, readOnly, isDirectory: stats.isDirectory(), dev: stats.dev, ino: stats.ino };
      });
    } finally {
      for (const { handle } of opened) handle.close();
    }
  }

  /** The value of a `fileKeyRef`, or undefined if it is optional and missing. */
  fileValue({ name, volumeName, path, key, optional }: FileVariable): string | undefined {
    const volume = this.#ready.get(volumeName);
    let value: string | undefined;
    try {
      const text = volume && this.#open(volume).use((root) => openWithin(root, path).use(readEnvFile));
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

  #openMount(volume: VolumeSpec, subPath: string, container: string): Handle {
    const open = (): Handle => explained(setUpFailed(volume.name), () => this.#open(volume));
    const isSecret = volume.type === "files" && this.#isSecretInMemory(volume);
    // A clean-up of the host's may have taken the files.
    if (isSecret) open().use((root) => publish(root, volume.files));
    if (segments(subPath).length === 0) return open();
    const prepared = (work: () => Handle): Handle => subPathOf(volume.name, container, work);
    const snapshots = isSecret ? new Snapshots(this.#memory.make(), secretCopies) : this.#snapshots;
    if (volume.type === "files") return prepared(() => snapshots.take(container, volume.files, subPath));
    return open().use((root) => {
      // The kubelet gives a new folder the mode of its volume.
      const mode = Number(root.stats.mode & 0o7777n);
      const making = mayWrite(volume) && ({ missing: { kind: "directory", mode }, folderMode: mode } as const);
      const rootPaths = volume.type === "hostPath" ? [volume.path, root.realPath] : [];
      return prepared(() => openWithin(root, subPath, { ...making, rootPaths }));
    });
  }
}
