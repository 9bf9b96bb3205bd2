import { homedir } from "node:os";
import { join, resolve } from "node:path";

/** Makes a path of the configuration absolute. A leading `~/` is the home folder. */
export function resolvePath(baseDir: string, path: string): string {
  return resolve(baseDir, path === "~" || path.startsWith("~/") ? join(homedir(), path.slice(1)) : path);
}
