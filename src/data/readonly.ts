export type DeepReadonly<T> = { readonly [Key in keyof T]: DeepReadonly<T[Key]> };

/** For an object that its holder has made or copied, and shares with nobody yet. */
export type Writable<T> = { -readonly [Key in keyof T]: Writable<T[Key]> };

export function writableCopy<T>(value: T): Writable<T> {
  return structuredClone(value) as Writable<T>;
}
