/** RFC 6902's `add` also replaces a member that is there. */
export interface Addition {
  op: "add";
  path: string;
  value: unknown;
}

/** A place in an object: keys, and at the end `-` for the end of a list. */
type Path = readonly string[];

function pointer(path: Path): string {
  return path.map((key) => `/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`).join("");
}

/** A patch that puts each value at its path, and makes the maps and lists on the way that `object` lacks. */
export function additions(object: object, values: readonly (readonly [Path, unknown])[]): Addition[] {
  const patch: Addition[] = [];
  const made = new Set<string>();
  for (const [path, value] of values) {
    let parent: unknown = object;
    for (const [index, key] of path.slice(0, -1).entries()) {
      parent = (parent as Record<string, unknown> | undefined)?.[key] ?? undefined;
      const at = pointer(path.slice(0, index + 1));
      if (parent !== undefined || made.has(at)) continue;
      made.add(at);
      patch.push({ op: "add", path: at, value: path[index + 1] === "-" ? [] : {} });
    }
    patch.push({ op: "add", path: pointer(path), value });
  }
  return patch;
}
