import { resolve } from "node:path";
import { parseDocument } from "yaml";
import { KubeconfigError } from "../../api/errors.ts";
import { readTextIfPresent } from "./files.ts";
import { type Cluster, type Context, type KubeconfigFile, kubeconfigSchema, type User } from "./kubeconfig-schema.ts";

/** An entry remembers its file, because its paths are relative to that file. */
export interface Entry<T> {
  name: string;
  file: string;
  value: T;
}

export interface Kubeconfig {
  files: string[];
  currentContext: string | undefined;
  clusters: Map<string, Entry<Cluster>>;
  users: Map<string, Entry<User>>;
  contexts: Map<string, Entry<Context>>;
}

/** Merges as kubectl does: a missing file is skipped, and the first file to define a name gives the whole entry. */
export async function readKubeconfig(paths: string[]): Promise<Kubeconfig> {
  const merged: Kubeconfig = {
    files: [],
    currentContext: undefined,
    clusters: new Map(),
    users: new Map(),
    contexts: new Map(),
  };
  for (const file of new Set(paths.map((path) => resolve(path)))) {
    const text = await readTextIfPresent(file, "kubeconfig");
    if (text === undefined) continue;
    const config = parse(file, text);
    merged.files.push(file);
    merged.currentContext ||= config["current-context"] || undefined;
    for (const { name, cluster } of config.clusters ?? []) add(merged.clusters, { name, file, value: cluster ?? {} });
    for (const { name, user } of config.users ?? []) add(merged.users, { name, file, value: user ?? {} });
    for (const { name, context } of config.contexts ?? []) add(merged.contexts, { name, file, value: context ?? {} });
  }
  return merged;
}

function add<T>(entries: Map<string, Entry<T>>, entry: Entry<T>): void {
  if (!entries.has(entry.name)) entries.set(entry.name, entry);
}

function parse(file: string, text: string): KubeconfigFile {
  const result = kubeconfigSchema.safeParse(parseYaml(file, text) ?? {});
  if (!result.success) {
    const [issue] = result.error.issues;
    throw new KubeconfigError(`${file}: ${issue?.path.join(".") || "not a kubeconfig"}: ${issue?.message}`);
  }
  for (const list of ["clusters", "users", "contexts"] as const) {
    const seen = new Set<string>();
    for (const { name } of result.data[list] ?? []) {
      if (seen.has(name)) throw new KubeconfigError(`${file}: two ${list} are named "${name}"`);
      seen.add(name);
    }
  }
  return result.data;
}

/** The library's messages quote the text, which may be a secret, so only their place and code are passed on. */
function parseYaml(file: string, text: string): unknown {
  // YAML takes a bare CR for a line end, and the library does not.
  const lines = text.replace(/\r(?!\n)/g, "\n");
  // As for kubectl, `<<` merges and a key may repeat. The library's YAML 1.1 would turn names into dates and numbers.
  const document = parseDocument(lines, { schema: "core", merge: true, uniqueKeys: false, logLevel: "silent" });
  const [error] = document.errors;
  if (error) {
    const cause = error.code.toLowerCase().replaceAll("_", " ");
    throw new KubeconfigError(`${file}:${error.linePos?.[0].line ?? 1}: not valid YAML (${cause})`);
  }
  try {
    return document.toJS({ maxAliasCount: 10_000 });
  } catch {
    throw new KubeconfigError(`${file}: not valid YAML (an alias cannot be resolved)`);
  }
}
