/** How many symlinks Linux follows in one path. */
export const mostLinks = 40;

/** The names in a path. `..` is kept, since only a walk can tell where it leads. */
export function segments(path: string): string[] {
  return path.split("/").filter((name) => name !== "" && name !== ".");
}

/** What is left of `path` after `folder`, by whole segments, or undefined if it does not begin so. */
export function below(folder: string, path: string): string[] | undefined {
  const [outer, inner] = [segments(folder), segments(path)];
  return outer.every((name, index) => inner[index] === name) ? inner.slice(outer.length) : undefined;
}

/** Whether a normalized path is absolute, and is the folder or lies in it. */
export function isWithin(folder: string, path: string): boolean {
  return path.startsWith("/") && below(folder, path) !== undefined;
}
