import { isMap } from "../data/is-map.ts";
import { valueAt } from "../data/value-at.ts";
import { sameJson } from "../kube/api/equality.ts";
import type { JsonSchema } from "./json-schema.ts";
import { asBoolean } from "./schema.ts";

/**
 * Gives each scalar the type of its key, which YAML does not know: `no` is a boolean for `daemonSets`, and `1.10` is
 * text for a label. `written` is `value` with every scalar as the file spells it.
 */
export function withKeyTypes(value: unknown, written: unknown, schema: JsonSchema | undefined): unknown {
  const takes = (type: string): JsonSchema | undefined =>
    [schema, ...(schema?.anyOf ?? [])].find((branch) => [branch?.type].flat().includes(type));
  const [list, map] = [takes("array"), takes("object")];
  if (list && Array.isArray(value))
    return value.map((item, index) => withKeyTypes(item, valueAt(written, [index]), list.items));
  if (map && isMap(value)) {
    const entries = Object.entries(value).flatMap(([key, item]) => {
      const inner = (valueAt(map.properties, [key]) ?? map.additionalProperties) as JsonSchema | undefined;
      // Any other default could allow more than was meant, as when all items of `namespaces` are commented out.
      const mayBeEmpty = inner?.default !== undefined && sameJson(inner.default, "");
      if (item === null && (mayBeEmpty || map.required?.includes(key))) return [];
      return [[key, withKeyTypes(item, valueAt(written, [key]), inner)]];
    });
    return Object.fromEntries(entries);
  }
  const takesNumber = takes("number") ?? takes("integer");
  if (typeof value === "string" && !takes("string")) {
    if (takesNumber && /^[-+]?\d+(_\d{3})*(\.\d+)?$/.test(value)) return Number(value.replaceAll("_", ""));
    return takes("boolean") ? asBoolean(value) : value;
  }
  if (!takes("string") || (typeof value !== "number" && typeof value !== "boolean")) return value;
  const text = written ?? String(value);
  return text === String(value) && (typeof value === "number" ? takesNumber : takes("boolean")) ? value : text;
}
