function isEmpty(value: unknown): boolean {
  if (value === undefined || value === null || value === "") return true;
  return typeof value === "object" && Object.keys(value).length === 0;
}

/**
 * Whether the API server would store two JSON values alike: it keeps no order of keys, and drops empty fields.
 * Keys named in `ignored` do not count at any depth.
 */
export function sameJson(a: unknown, b: unknown, ignored?: string): boolean {
  if (a === b) return true;
  if (typeof a !== "object" || typeof b !== "object" || a === null || b === null) return isEmpty(a) && isEmpty(b);
  if (Array.isArray(a) && Array.isArray(b)) {
    return a.length === b.length && a.every((item, index) => sameJson(item, b[index], ignored));
  }
  const left = a as Record<string, unknown>;
  const right = b as Record<string, unknown>;
  for (const key in left) if (key !== ignored && !sameJson(left[key], right[key], ignored)) return false;
  for (const key in right) if (key !== ignored && !(key in left) && !isEmpty(right[key])) return false;
  return true;
}

/** Compares labels or annotations, where a key with an empty value differs from no key. */
export function sameMap(a: Record<string, string> = {}, b: Record<string, string> = {}): boolean {
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every((key) => a[key] === b[key]);
}

/** Orders two resource versions of one object. Versions that are no decimal numbers have no order. */
export function isOlderVersion(a = "", b = ""): boolean {
  if (!/^\d+$/.test(a) || !/^\d+$/.test(b)) return false;
  return a.length === b.length ? a < b : a.length < b.length;
}
