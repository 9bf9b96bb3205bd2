import { readFileSync } from "node:fs";
import { resolvePath } from "../../exports/host.ts";
import { messageOf } from "../../exports/sdk.ts";

/** The file that the configuration's `key` names, without what an editor adds around it. */
export function readSecret(baseDir: string, path: string | undefined, key: string): string | undefined {
  if (path === undefined) return undefined;
  const file = resolvePath(baseDir, path);
  let secret: string;
  try {
    secret = readFileSync(file, "utf8").trim();
  } catch (error) {
    throw new Error(`cannot read ${key}: ${messageOf(error)}`, { cause: error });
  }
  if (secret === "") throw new Error(`${key} names ${file}, which is empty`);
  return secret;
}
