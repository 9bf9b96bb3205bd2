/**
 * A layer's files say nothing of what it removes, since an overlay's marks for that need privileges or extended
 * attributes. Instead each image has a mask, which lies over its layers and corrects what they show together.
 */

import type { Attributes, LayerIndex } from "./layer-plan.ts";

/** Parents come first. An entry with attributes is a folder, and one without hides its path. */
export type Mask = [path: string, folder?: Attributes][];

export interface MaskFile {
  version: 1;
  mask: Mask;
}

interface Node {
  isRemoved: boolean;
  folder?: { children: Map<string, Node>; wanted: Attributes; shown: Attributes };
}

/** Those of a folder that no layer describes. */
const unnamedFolder: Attributes = { mode: 0o755, uid: 0, gid: 0, mtime: 0 };

function remove(node: Node | undefined): void {
  if (!node || node.isRemoved) return;
  node.isRemoved = true;
  node.folder?.children.forEach(remove);
}

function corrections(children: Map<string, Node>, prefix: string): Mask {
  return [...children].flatMap(([name, { isRemoved, folder }]): Mask => {
    if (isRemoved) return [[prefix + name]];
    if (!folder) return [];
    const below = corrections(folder.children, `${prefix}${name}/`);
    return below.length > 0 || folder.wanted !== folder.shown ? [[prefix + name, folder.wanted], ...below] : [];
  });
}

/** The layers are given from the lowest up. */
export function maskOf(layers: readonly LayerIndex[]): Mask {
  const root = new Map<string, Node>();
  const childrenAt = (names: string[]): Map<string, Node> | undefined =>
    names.reduce<Map<string, Node> | undefined>((children, name) => children?.get(name)?.folder?.children, root);
  const place = (path: string): [Map<string, Node> | undefined, string] => {
    const names = path.split("/");
    return [childrenAt(names.slice(0, -1)), names.at(-1) ?? ""];
  };
  for (const { entries, removed, emptied } of layers) {
    for (const path of emptied) childrenAt(path ? path.split("/") : [])?.forEach(remove);
    for (const [siblings, name] of removed.map(place)) remove(siblings?.get(name));
    for (const [path, attributes] of entries) {
      const [siblings, name] = place(path);
      const lower = siblings?.get(name);
      const shown = attributes ?? unnamedFolder;
      const wanted = attributes ?? ((lower?.isRemoved === false && lower.folder?.wanted) || shown);
      const children = lower?.folder?.children ?? new Map<string, Node>();
      siblings?.set(name, {
        isRemoved: false,
        ...(attributes !== undefined && { folder: { children, wanted, shown } }),
      });
    }
  }
  return corrections(root, "");
}
