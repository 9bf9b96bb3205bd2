import { mkdirSync, writeFileSync, existsSync, type BigIntStats } from "node:fs";
import { errorCode } from "../../../data/errors.ts";
import type { HostPathSpec } from "../../protocol/volume-spec.ts";
import { Handle, type NewEntry } from "./handle.ts";
import { below } from "./paths.ts";
import { openWithin } from "./walk.ts";

interface PathType {
  noun: string;
  matches(stats: BigIntStats): boolean;
  missing?: NewEntry;
}

const newFolder: NewEntry = { kind: "directory", mode: 0o755 };
const directory: PathType = { noun: "directory", matches: (stats) => stats.isDirectory() };
const file: PathType = { noun: "file", matches: (stats) => stats.isFile() };

const pathTypes = new Map<string, PathType>([
  // Without a type the kubelet checks nothing, and its runtime makes a folder.
  ["", { noun: "file or directory", matches: () => true, missing: newFolder }],
  ["Directory", directory],
  ["DirectoryOrCreate", { ...directory, missing: newFolder }],
  ["File", file],
  ["FileOrCreate", { ...file, missing: { kind: "file", mode: 0o644 } }],
  ["Socket", { noun: "socket file", matches: (stats) => stats.isSocket() }],
  ["CharDevice", { noun: "character device", matches: (stats) => stats.isCharacterDevice() }],
  ["BlockDevice", { noun: "block device", matches: (stats) => stats.isBlockDevice() }],
]);

/** The folders above a file are not made, as with the kubelet. */
function open({ path, allowed }: HostPathSpec, missing: NewEntry | undefined): Handle {
  const rest = below(allowed, path)?.join("/");
  if (rest === undefined) throw new Error(`${path} is not in ${allowed}`);
  const folderMode = missing?.kind === "directory" ? missing.mode : undefined;
  if (missing && !existsSync(allowed)) {
    if (folderMode) mkdirSync(allowed, { recursive: true, mode: folderMode });
    else if (rest === "") writeFileSync(allowed, "", { flag: "a", mode: missing.mode });
  }
  return Handle.trusted(allowed).use((root) =>
    openWithin(root, rest, { missing, folderMode, rootPaths: [allowed, root.realPath], rootName: allowed }),
  );
}

/** Opens a host's path if it is of its type, and no symlink on the way leads out of what the operator allows. */
export function openHostPath(volume: HostPathSpec): Handle {
  const type = pathTypes.get(volume.pathType);
  if (!type) throw new Error(`${volume.pathType} is an invalid volume type`);
  try {
    const handle = open(volume, volume.readOnly ? undefined : type.missing);
    if (type.matches(handle.stats)) return handle;
    handle.close();
  } catch (error) {
    if (errorCode(error) !== "ENOENT") throw error;
  }
  throw new Error(`hostPath type check failed: ${volume.path} is not a ${type.noun}`);
}
