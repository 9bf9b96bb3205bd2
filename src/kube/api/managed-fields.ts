import { valueAt } from "../../data/value-at.ts";
import type { ObjectMeta } from "./types.ts";

/** The API server's records of who wrote the field at a path, such as `spec`, `replicas`. */
export function writersOf(metadata: ObjectMeta, ...path: string[]): NonNullable<ObjectMeta["managedFields"]> {
  const keys = path.map((name) => `f:${name}`);
  return (metadata.managedFields ?? []).filter(({ fieldsV1 }) => valueAt(fieldsV1, keys) !== undefined);
}
