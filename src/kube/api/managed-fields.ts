import { valueAt } from "../../data/value-at.ts";
import type { KubeObject, ObjectMeta } from "./types.ts";

/** The API server's records of who wrote the field at a path, such as `spec`, `replicas`. */
export function writersOf(metadata: ObjectMeta, ...path: string[]): NonNullable<ObjectMeta["managedFields"]> {
  const keys = path.map((name) => `f:${name}`);
  return (metadata.managedFields ?? []).filter(({ fieldsV1 }) => valueAt(fieldsV1, keys) !== undefined);
}

/** Only for an object that has just been parsed, before it is cached. */
export function dropManagedFields(object: KubeObject): void {
  // A copy, because `delete` would turn the metadata into a slower and larger kind of object.
  const { managedFields: _, ...metadata } = object.metadata ?? {};
  Object.assign(object, { metadata });
}
