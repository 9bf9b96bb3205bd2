type Tree = Record<string, unknown>;

function isTree(value: unknown): value is Tree {
  return typeof value === "object" && value !== null;
}

/**
 * Gives a JSON value that equals `fresh`, made of the parts of `known` wherever those are the same. It changes `fresh`,
 * and never `known`. The pods of one workload are nearly alike, and so take the memory of their differences.
 */
export function sharing<T>(fresh: T, known: unknown): T {
  // Equal strings may be two in memory.
  if (fresh === known) return known as T;
  if (!isTree(fresh) || !isTree(known) || Array.isArray(fresh) !== Array.isArray(known)) return fresh;
  // What is frozen is shared already.
  if (Object.isFrozen(fresh)) return fresh;
  const tree: Tree = fresh;
  const keys = Object.keys(tree);
  let isSame = keys.length === Object.keys(known).length;
  for (const key of keys) {
    if (Object.hasOwn(known, key)) tree[key] = sharing(tree[key], known[key]);
    isSame &&= Object.hasOwn(known, key) && tree[key] === known[key];
  }
  return isSame ? (known as T) : fresh;
}

/** A deep copy of a JSON value that shares its strings, which `structuredClone` would copy. */
export function copyJson<T>(value: T): T {
  if (Array.isArray(value)) return value.map(copyJson) as T;
  if (value instanceof Date) return value.toJSON() as T;
  if (!isTree(value)) return value;
  const copy: Tree = { ...value };
  for (const key in copy) copy[key] = copyJson(copy[key]);
  return copy as T;
}
