import { valueAt } from "../data/value-at.ts";

/** The way from the top of a configuration to one of its values. */
export type KeyPath = readonly (string | number)[];

/** A copy with one value replaced, or its key dropped when the value is undefined. `root` is left as it is. */
export function withValue(root: unknown, [key, ...rest]: KeyPath, value: unknown): unknown {
  if (key === undefined) return value;
  const child = withValue(valueAt(root, [key]), rest, value);
  if (Array.isArray(root)) return root.with(Number(key), child);
  const copy: Record<string, unknown> = { ...(root as object), [key]: child };
  if (child === undefined) delete copy[key];
  return copy;
}

/** Such as `providers[0].labels["example.com/zone"]`. */
export function formatPath(path: KeyPath): string {
  return path
    .map((key, index) => {
      if (typeof key === "number") return `[${key}]`;
      return /^[\w-]{1,80}$/.test(key) ? `${index > 0 ? "." : ""}${key}` : `[${quote(key)}]`;
    })
    .join("");
}

/** Text for a message: cut short, and with characters that cannot be seen spelled out. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 77)}...` : text).replace(
    /(?! )[\p{C}\p{Z}]/gu,
    (character) => `\\u${(character.codePointAt(0) ?? 0).toString(16).padStart(4, "0")}`,
  );
}
