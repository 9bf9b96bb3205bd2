/** What a layer's archive comes to, once later entries have replaced earlier ones. An image's paths are in latin1. */

export interface Attributes {
  mode: number;
  uid: number;
  gid: number;
  /** In seconds. */
  mtime: number;
}

export interface ArchiveEntry extends Attributes {
  path: string;
  kind: "folder" | "file" | "symlink" | "hardlink" | "device";
  target?: string;
}

/** All that the layers above and below need to know of one. Paths are relative, and parents come first. */
export interface LayerIndex {
  /** A folder has attributes, or `null` if only its content is in the archive. */
  entries: [path: string, folder?: Attributes | null][];
  /** What it removes from the layers below. */
  removed: string[];
  /** The folders whose content it removes from them. */
  emptied: string[];
}

export interface LayerPlan extends LayerIndex {
  /** For each entry of the archive, the paths that it has in the end. */
  paths: string[][];
}

interface Node {
  /** The entry that has its content and attributes. */
  from?: number;
  children?: Map<string, Node>;
}

const [whiteout, opaque] = [".wh.", ".wh..wh..opq"];
const mostLinks = 40;
const deepest = 512;

export function quote(path: string): string {
  return JSON.stringify(Buffer.from(path.slice(0, 200), "latin1").toString());
}

/** Where an image's path is in a tree of the host. */
export function within(tree: string, path: string): Buffer {
  return Buffer.concat([Buffer.from(`${tree}/`), Buffer.from(path, "latin1")]);
}

function namesOf(path: string): string[] {
  const names: string[] = [];
  for (const name of path.split("/")) {
    if (name === ".." && names.pop() === undefined) throw new Error(`the path ${quote(path)} is outside its root`);
    if (!["", ".", ".."].includes(name)) names.push(name);
  }
  if (names.length > deepest) throw new Error(`the path ${quote(path)} is more than ${deepest} folders deep`);
  return names;
}

/** Throws for an entry that leads out of the layer. Its symlinks are followed as a container would follow them. */
export function planLayer(archive: readonly ArchiveEntry[]): LayerPlan {
  const root = new Map<string, Node>();
  const plan: LayerPlan = { entries: [], removed: [], emptied: [], paths: archive.map(() => []) };

  /** Makes the folders on the way. */
  function folderAt(path: string, rest: string[]): { children: Map<string, Node>; names: string[] } {
    const way: { name: string; children: Map<string, Node> }[] = [];
    for (let links = 0, name = rest.shift(); name !== undefined; name = rest.shift()) {
      if (name === "..") way.pop();
      if (["", ".", ".."].includes(name)) continue;
      const parent = way.at(-1)?.children ?? root;
      const node = parent.get(name) ?? { children: new Map<string, Node>() };
      parent.set(name, node);
      const { kind, target = "" } = archive[node.from ?? -1] ?? {};
      if (node.children) way.push({ name, children: node.children });
      else if (kind !== "symlink" || ++links > mostLinks) throw new Error(`the path ${quote(path)} is in no folder`);
      else {
        if (target.startsWith("/")) way.length = 0;
        rest.unshift(...target.split("/"));
      }
    }
    return { children: way.at(-1)?.children ?? root, names: way.map(({ name }) => name) };
  }

  for (const [index, { path, kind, target = "" }] of archive.entries()) {
    const parents = namesOf(path);
    const name = parents.pop();
    if (name === undefined) {
      if (kind !== "folder") throw new Error("its root is not a folder");
      continue;
    }
    // aufs kept its own files in such folders.
    if (parents.some((parent) => parent.startsWith(whiteout))) continue;
    const { children, names } = folderAt(path, parents);
    let from = index;
    if (name === opaque) plan.emptied.push(names.join("/"));
    else if (name.startsWith(whiteout)) plan.removed.push([...names, name.slice(whiteout.length)].join("/"));
    else if (kind === "folder") children.set(name, { from, children: children.get(name)?.children ?? new Map() });
    else {
      if (kind === "hardlink") {
        const above = namesOf(target);
        const last = above.pop() ?? "";
        const linked = folderAt(target, above).children.get(last);
        if (linked?.from === undefined || linked.children)
          throw new Error(`${quote(path)} is a hard link to ${quote(target)}, which is no file of this layer`);
        from = linked.from;
      }
      children.set(name, { from });
    }
  }

  function list(children: Map<string, Node>, prefix: string): void {
    for (const [name, node] of children) {
      const path = prefix + name;
      const entry = archive[node.from ?? -1];
      if (entry?.kind === "device") {
        plan.removed.push(path);
        continue;
      }
      plan.paths[node.from ?? -1]?.push(path);
      if (!node.children) plan.entries.push([path]);
      else {
        plan.entries.push([
          path,
          entry ? { mode: entry.mode, uid: entry.uid, gid: entry.gid, mtime: entry.mtime } : null,
        ]);
        list(node.children, `${path}/`);
      }
    }
  }
  list(root, "");
  return plan;
}
