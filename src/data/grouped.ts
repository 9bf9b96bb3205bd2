/** An item may have several keys, or none. */
export function grouped<T, K>(items: Iterable<T>, keysOf: (item: T) => readonly (K | undefined)[]): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) {
    for (const key of keysOf(item)) {
      if (key === undefined) continue;
      const group = groups.get(key);
      if (group) group.push(item);
      else groups.set(key, [item]);
    }
  }
  return groups;
}
