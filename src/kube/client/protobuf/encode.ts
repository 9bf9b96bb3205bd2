/** Writes what `JSON.stringify` would, as a message. */

import { isMap } from "../../../data/is-map.ts";
import { type Field, type Message } from "./schema.ts";
import { UnknownFieldError, wireTypes, type Writer } from "./wire.ts";

type Tree = Record<string, unknown>;

function refuse(what: string | undefined): never {
  throw new UnknownFieldError(`${what}`);
}

/** The message behind a type that JSON spells as text or a number. */
function asMessage({ key, type }: Field, value: unknown): unknown {
  if (type === "Quantity") return { string: value };
  if (type === "IntOrString") return typeof value === "string" ? { type: 1, strVal: value } : { intVal: value };
  if (type !== "Time") return value;
  return typeof value === "string" && /^[\d-]{10}T[\d:]{8}Z$/.test(value)
    ? { seconds: Date.parse(value) / 1000 }
    : refuse(key);
}

function writeValue(writer: Writer, field: Field, number: number, value: unknown): void {
  const { key, type, message } = field;
  if (field.tag % 8 === wireTypes.integer) {
    const fits = type === "int32" ? value === (Number(value) | 0) : Number.isSafeInteger(value);
    writer.integer((type === "bool" ? typeof value === "boolean" : fits) ? Number(value) : refuse(key));
    return writer.integer(number * 8 + wireTypes.integer);
  }
  const since = writer.length;
  const known = field.values?.bytesOf(value);
  if (known) writer.bytes(known);
  else if (message) encode(writer, message, asMessage(field, value));
  else writer.text(typeof value === "string" ? value : refuse(key));
  writer.close(number, since);
}

function writeEntry(writer: Writer, field: Field, [key, value]: [string, unknown]): void {
  if (value === undefined) return;
  const since = writer.length;
  writeValue(writer, field, 2, value);
  const sinceKey = writer.length;
  writer.text(key);
  writer.close(1, sinceKey);
  writer.close(field.number, since);
}

function writeField(writer: Writer, field: Field, value: unknown): void {
  const { key, number, form } = field;
  const known = field.runs?.bytesOf(value);
  if (known) writer.bytes(known);
  else if (form === "list")
    for (const item of Array.isArray(value) ? value.toReversed() : refuse(key)) writeValue(writer, field, number, item);
  else if (form === "map")
    for (const entry of Object.entries(isMap(value) ? value : refuse(key)).toReversed())
      writeEntry(writer, field, entry);
  else writeValue(writer, field, number, value);
}

/** Throws `UnknownFieldError` rather than drop a key, or change a value of the wrong type. */
export function encode(writer: Writer, { name, byKey }: Message, tree: unknown): void {
  if (!isMap(tree)) refuse(name);
  let inlined: Map<Field, Tree> | undefined;
  for (const key in tree) {
    const value = tree[key];
    if (value === undefined || value === null) continue;
    const field = byKey.get(key) ?? refuse(key);
    if (field.key) writeField(writer, field, value);
    else (inlined ??= new Map()).set(field, { ...inlined.get(field), [key]: value });
  }
  inlined?.forEach((value, field) => writeField(writer, field, value));
}
