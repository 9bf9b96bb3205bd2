import { readFileSync } from "node:fs";
import { resolvePath } from "../../host/resolve-path.ts";

/** A password or a token, without what an editor adds around it. */
export function readSecret(baseDir: string, path: string | undefined): string | undefined {
  const secret = path === undefined ? undefined : readFileSync(resolvePath(baseDir, path), "utf8").trim();
  if (secret === "") throw new Error(`${path} is empty`);
  return secret;
}
