import { isOlderVersion } from "../../../exports/kube.ts";
import type { Stored } from "../api/types.ts";

/** What a watch has brought of one kind in one namespace. */
export interface Seen {
  objects: ReadonlyMap<string, Stored>;
  /** Every change up to this one is in `objects`. */
  version: string;
}

/** Stands for a grace period that is not known yet. */
const unknownEnd = "9999-01-01T00:00:00Z";

/** The controller's own writes, laid over a watch until that has caught up with them. */
export class Written {
  readonly #objects = new Map<string, { object: Stored; isDeleted: boolean; at: number }>();

  get isEmpty(): boolean {
    return this.#objects.size === 0;
  }

  stored(object: Stored): void {
    const { name, resourceVersion } = object.metadata;
    const known = this.#objects.get(name)?.object.metadata.resourceVersion;
    // The answers to two requests may arrive in either order.
    if (known === undefined || isOlderVersion(known, resourceVersion))
      this.#objects.set(name, { object, isDeleted: false, at: performance.now() });
  }

  deleted(object: Stored): void {
    const metadata = { ...object.metadata, deletionTimestamp: unknownEnd };
    this.#objects.set(metadata.name, { object: { ...object, metadata }, isDeleted: true, at: performance.now() });
  }

  /** A list that began later has these writes, unless a restore of etcd has undone them. Gives what was dropped. */
  dropBefore(time: number): Stored[] {
    const dropped = [...this.#objects.values()].filter(({ at }) => at < time).map(({ object }) => object);
    for (const { metadata } of dropped) this.#objects.delete(metadata.name);
    return dropped;
  }

  over({ objects, version }: Seen): Stored[] {
    for (const [name, { object, isDeleted }] of this.#objects) {
      const seen = objects.get(name)?.metadata;
      const isBehind = isDeleted && seen?.uid === object.metadata.uid && !seen.deletionTimestamp;
      if (!isBehind && !isOlderVersion(version, object.metadata.resourceVersion)) this.#objects.delete(name);
    }
    if (this.isEmpty) return [...objects.values()];
    const merged = new Map(objects);
    for (const [name, { object }] of this.#objects) merged.set(name, object);
    return [...merged.values()];
  }
}
