/** Which keys a schema takes, and where, for suggestions. Read from its JSON Schema, so any library's will do. */

import type { StandardSchemaV1 } from "@standard-schema/spec";
import { isMap } from "../data/is-map.ts";
import { valueAt } from "../data/value-at.ts";
import { inputSchemaOf } from "./json-schema.ts";
import type { KeyPath } from "./key-path.ts";
import { listOf, nearMiss, suggest } from "./suggest.ts";

export interface KnownKey {
  /** The keys above it, with `*` for any item of a list or entry of a map. */
  parent: readonly string[];
  name: string;
  /** The provider that takes it, if not all do. */
  type?: string;
}

/** Also ends the walk of a schema that refers to itself. */
const deepest = 6;

export function knownKeys(schema: StandardSchemaV1 | undefined, parent: readonly string[] = []): KnownKey[] {
  const root = inputSchemaOf(schema);

  function walk(node: unknown, parent: readonly string[], depth: number): KnownKey[] {
    if (!isMap(node) || depth > deepest) return [];
    const target = typeof node.$ref === "string" ? valueAt(root, node.$ref.split("/").slice(1)) : undefined;
    return [
      ...Object.entries(isMap(node.properties) ? node.properties : {}).flatMap(([name, child]) => [
        { parent, name },
        ...walk(child, [...parent, name], depth + 1),
      ]),
      ...[node.items, node.additionalProperties].flatMap((child) => walk(child, [...parent, "*"], depth + 1)),
      ...[target, node.anyOf, node.oneOf, node.allOf].flat().flatMap((branch) => walk(branch, parent, depth + 1)),
    ];
  }
  return walk(root, parent, 0);
}

function describePlace({ parent, type }: KnownKey): string {
  if (parent.length === 0) return "at the top level";
  if (parent[0] !== "providers") return `under ${parent.join(".")}`;
  const entry = type === undefined ? "in an entry of providers" : `in a provider of type ${type}`;
  const below = parent.slice(2).filter((key) => key !== "*");
  return below.length === 0 ? entry : `under ${below.join(".")} ${entry}`;
}

/** What to say of the unknown key at `path`. `type` is that of the provider whose entry holds it. */
export function describeUnknownKey(path: KeyPath, known: readonly KnownKey[], type?: string): string {
  const name = String(path.at(-1));
  if (/^[\w-]+:\S/.test(name)) return "unknown key; put a space after the colon";

  const isOurs = (key: KnownKey): boolean => key.type === undefined || key.type === type;
  const isHere = (key: KnownKey): boolean =>
    isOurs(key) &&
    key.parent.length === path.length - 1 &&
    key.parent.every((step, index) => step === "*" || step === path[index]);
  const siblings = [...new Set(known.filter(isHere).map((key) => key.name))].filter((key) => key !== name);

  const misplaced = known.filter((key) => key.name === name && !isHere(key));
  const place = misplaced.find(isOurs) ?? misplaced[0];
  if (place && nearMiss(name, siblings) === undefined) return `unknown key here; it belongs ${describePlace(place)}`;
  const meant = suggest(name, siblings);
  if (meant !== undefined) return `unknown key; did you mean "${meant}"?`;
  return siblings.length === 0 ? "unknown key" : `unknown key; the keys here are ${listOf(siblings, "and")}`;
}
