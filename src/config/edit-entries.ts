import { accessSync, chmodSync, chownSync, constants, realpathSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { isMap, isSeq, parseDocument, type YAMLSeq } from "yaml";
import { parseJson } from "../data/parse-json.ts";
import { valueAt } from "../data/value-at.ts";
import { meaningOf, writeFileAtomic } from "../host/files.ts";
import { parseSource } from "./source.ts";

/** The keys to set in an entry. One that is undefined is taken out. */
type Keys = Record<string, string | boolean | string[] | undefined>;

/** `keys` undefined takes the entry out. An index past the end adds one. */
export interface EntryEdit {
  index: number;
  keys: Keys | undefined;
}

function edited(value: unknown, { index, keys }: EntryEdit): object {
  const listed = valueAt(value, ["providers"]);
  const entries = Array.isArray(listed) ? (listed as object[]) : [];
  const entry = Object.entries({ ...entries[index], ...keys }).filter(([, one]) => one !== undefined);
  return { ...(value as object), providers: entries.toSpliced(index, 1, ...(keys ? [Object.fromEntries(entry)] : [])) };
}

function editedYaml(text: string, { index, keys }: EntryEdit): string {
  // Under this schema every scalar is text, and so keeps its spelling.
  const document = parseDocument(text, { schema: "failsafe" });
  if (!isSeq(document.get("providers"))) document.set("providers", document.createNode([]));
  const entries = document.get("providers") as YAMLSeq;
  if (entries.items.length === 0) entries.flow = false;
  if (!keys) entries.delete(index);
  else if (!isMap(entries.get(index))) entries.set(index, document.createNode({}));
  for (const [key, value] of Object.entries(keys ?? {})) {
    if (value === undefined) entries.deleteIn([index, key]);
    else entries.setIn([index, key], document.createNode(Array.isArray(value) ? value : `${value}`, { flow: true }));
  }
  return document.toString({ lineWidth: 0 });
}

/** JSON stays JSON, and YAML keeps its comments. Throws if anything else would come to mean something new. */
export function withEntryEdit(text: string, file: string, edit: EntryEdit): string {
  const plain = text.replace(/\r\n?/g, "\n");
  const json = parseJson(plain);
  const spelled = (value: unknown): unknown =>
    JSON.parse(JSON.stringify(value), (_, one: unknown) => (typeof one === "object" ? one : `${one as string}`));
  const wanted = spelled(edited(parseSource(plain, file).written, edit));
  try {
    const result = json ? `${JSON.stringify(edited(json, edit), null, 2)}\n` : editedYaml(plain, edit);
    if (isDeepStrictEqual(spelled(parseSource(result, file).written), wanted))
      return text.includes("\r\n") ? result.replaceAll("\n", "\r\n") : result;
  } catch {
    // The cause is the same as below.
  }
  throw new Error(
    `${file} cannot be changed without changing more: write its providers as a plain list, with no anchors`,
  );
}

export function requireReplaceable(file: string): void {
  try {
    const path = realpathSync(file);
    if (!statSync(path).isFile()) throw new Error("it is no plain file");
    for (const one of [path, dirname(path)]) accessSync(one, constants.W_OK);
  } catch (error) {
    throw new Error(`cannot change ${file}: ${meaningOf(error)}`, { cause: error });
  }
}

/** A link stays a link, and the farlet that could read the file still can. */
export function replaceConfigFile(file: string, text: string): void {
  const path = realpathSync(file);
  const { mode, uid, gid } = statSync(path);
  writeFileAtomic(path, text, mode);
  if (process.getuid?.() === 0 || process.getgroups?.().includes(gid))
    chownSync(path, process.getuid?.() === 0 ? uid : -1, gid);
  chmodSync(path, mode);
}
