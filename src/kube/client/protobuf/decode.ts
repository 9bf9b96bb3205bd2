/** Reads a message into what the API server's JSON would have given, down to the order of its keys. */

import { timestamp } from "../../api/time.ts";
import { type Field, type Message, messageNamed } from "./schema.ts";
import { Reader, UnknownFieldError, wireTypes } from "./wire.ts";

type Tree = Record<string, unknown>;

function readBytes(reader: Reader, { type, message }: Field, end: number): unknown {
  if (!message) return reader.text(end);
  const tree = readMessage(reader, message, end);
  if (type === "Time") return tree.seconds === undefined ? null : timestamp(1000 * Number(tree.seconds));
  if (type === "IntOrString") return tree.type ? tree.strVal : tree.intVal;
  return type === "Quantity" ? tree.string : tree;
}

function readValue(reader: Reader, field: Field): unknown {
  if (field.tag % 8 === wireTypes.integer) return field.type === "bool" ? reader.integer() !== 0 : reader.integer();
  const end = reader.end();
  return field.values ? field.values.read(reader, field, end, readBytes) : readBytes(reader, field, end);
}

/** An entry has its key as field 1, and its value as field 2. */
function readEntry(reader: Reader, field: Field): [string, unknown] {
  const end = reader.end();
  const key = reader.integer() === 0x0a ? reader.text(reader.end()) : undefined;
  const value = reader.integer() === 0x12 ? readValue(reader, field) : undefined;
  if (key === undefined || value === undefined || reader.at !== end) throw new UnknownFieldError(`${field.key}`);
  return [key, value];
}

function readRun(reader: Reader, field: Field, end: number): unknown {
  const items = [];
  while (reader.at < end) {
    reader.integer();
    items.push(field.form === "map" ? readEntry(reader, field) : readValue(reader, field));
  }
  // The copy has no room to grow, which most lists would never use.
  return field.form === "map" ? Object.fromEntries(items as [string, unknown][]) : items.slice();
}

/** Where the fields with this tag end. Go writes them one after the other. */
function endOfRun(reader: Reader, tag: number, end: number): number {
  const start = reader.at;
  let last = start;
  for (; reader.at < end && reader.integer() === tag; last = reader.at) reader.skip(tag);
  reader.at = start;
  return last;
}

function readMessage(reader: Reader, { name, fields, byNumber }: Message, end: number): Tree {
  const values: unknown[] = fields.map(() => undefined);
  while (reader.at < end) {
    const start = reader.at;
    const tag = reader.integer();
    const field = byNumber[Math.floor(tag / 8)];
    if (field ? field.type === "ignored" : reader.skipsUnknown) reader.skip(tag);
    else if (field?.tag !== tag || values[field.place] !== undefined)
      throw new UnknownFieldError(`${name}, tag ${tag}`);
    else if (field.form === "value" || field.form === "pointer") values[field.place] = readValue(reader, field);
    else {
      reader.at = start;
      const last = endOfRun(reader, tag, end);
      values[field.place] = field.runs ? field.runs.read(reader, field, last, readRun) : readRun(reader, field, last);
    }
  }
  if (reader.at !== end) throw new RangeError(`a field goes past the end of its ${name}`);
  const tree: Tree = {};
  for (const { key, place, form, omitsEmpty } of fields) {
    const value = values[place];
    if (key === undefined) Object.assign(tree, value);
    else if (value === undefined) {
      if (!omitsEmpty && form !== "value") tree[key] = null;
    } else if (value || !omitsEmpty || form === "pointer") tree[key] = value;
  }
  return tree;
}

/** Throws `UnknownFieldError` rather than drop a field, and `RangeError` for bytes that are no message. Never change the result. */
export function decode(bytes: Buffer, name: string): Tree {
  // Nobody writes an error back.
  return readMessage(new Reader(bytes, name === "Status"), messageNamed(name), bytes.length);
}
