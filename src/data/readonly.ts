import { copyJson } from "./json-sharing.ts";

export type DeepReadonly<T> = { readonly [Key in keyof T]: DeepReadonly<T[Key]> };

/** For an object that its holder has made or copied, and shares with nobody yet. */
export type Writable<T> = { -readonly [Key in keyof T]: Writable<T[Key]> };

/** Of a JSON value. Two containers may share a part, and would still do so after `structuredClone`. */
export function writableCopy<T>(value: T): Writable<T> {
  return copyJson(value) as Writable<T>;
}

export function deepFreeze(value: unknown): void {
  if (!Object.isFrozen(value)) Object.values(Object.freeze(value as object)).forEach(deepFreeze);
}
