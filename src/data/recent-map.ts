/**
 * A cache of at most `capacity` entries, which keeps at least the half that was used last.
 * It drops a whole generation at once, since taking the first key of a `Map` over and over is slow.
 */
export class RecentMap<V> {
  readonly #capacity: number;
  #young = new Map<string, V>();
  #old = new Map<string, V>();

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  obtain(key: string, make: () => V): V {
    let value = this.#young.get(key);
    if (value !== undefined) return value;
    value = this.#old.get(key) ?? make();
    if (this.#young.size >= this.#capacity / 2) [this.#old, this.#young] = [this.#young, new Map<string, V>()];
    this.#young.set(key, value);
    return value;
  }
}
