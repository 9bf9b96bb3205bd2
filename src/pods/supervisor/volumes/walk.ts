import { readlinkSync } from "node:fs";
import { Handle, type NewEntry } from "./handle.ts";
import { below, mostLinks, segments } from "./paths.ts";

export interface WalkOptions {
  /** What to make if the path's end is missing. */
  missing?: NewEntry;
  /** The mode of missing folders on the way. Without it, none is made. */
  folderMode?: number;
  /** The paths by which an absolute symlink may name the root. Without one, such a symlink leads out. */
  rootPaths?: string[];
  /** What to call the root in an error. */
  rootName?: string;
}

/** The most names that a path can have on Linux. */
const deepest = 2048;

/**
 * Opens a path below `root`, one name at a time. Symlinks are read and followed here, never by the kernel, and `..`
 * returns to a folder that is still held: so nothing that a container does meanwhile can lead out of the root.
 */
export function openWithin(root: Handle, path: string, options: WalkOptions = {}): Handle {
  const { missing, folderMode, rootPaths = [], rootName = "the volume" } = options;
  const onTheWay: NewEntry | undefined = folderMode === undefined ? undefined : { kind: "directory", mode: folderMode };
  const leadsOut = (): Error => new Error(`${path} leads out of ${rootName}`);
  const held: Handle[] = [];
  const names = segments(path);
  let links = 0;
  try {
    for (let name = names.shift(); name !== undefined; name = names.shift()) {
      const folder = held.at(-1) ?? root;
      if (!folder.stats.isDirectory()) throw new Error(`${path} leads through something that is not a directory`);
      if (held.length >= deepest) throw new Error(`${path} is too deep`);
      if (name === "..") {
        if (held.length === 0) throw leadsOut();
        held.pop()?.close();
        continue;
      }
      const child = folder.child(name, names.length === 0 ? missing : onTheWay);
      if (!child.stats.isSymbolicLink()) {
        held.push(child);
        continue;
      }
      child.close();
      if (++links > mostLinks) throw new Error(`${path} has too many levels of symbolic links`);
      const target = readlinkSync(folder.entry(name));
      const isAbsolute = target.startsWith("/");
      const rest = isAbsolute ? rootPaths.map((rootPath) => below(rootPath, target)).find(Boolean) : segments(target);
      if (!rest) throw leadsOut();
      if (isAbsolute) for (const handle of held.splice(0)) handle.close();
      names.unshift(...rest);
    }
    return held.pop() ?? Handle.trusted(root.self);
  } finally {
    for (const handle of held) handle.close();
  }
}
