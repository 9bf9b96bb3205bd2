import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import type { Site } from "../../site/site.ts";

/**
 * Gives a function that copies a program into `folder` under its hash, so that an upgrade changes nothing under a
 * running pod. Call it only when a pod needs it: an upgraded farlet must start on a full disk.
 */
export function bundleInstaller(
  site: Site,
  folder: string,
  program: "supervisor" | "hub" = "supervisor",
): () => Promise<string> {
  const code = readFileSync(createRequire(import.meta.url).resolve(`#${program}-bundle`));
  let path: string | undefined;
  return async () => {
    // The code is too large to send for every pod.
    if (!path || !(await site.exists(path))) path = await site.installByHash(folder, program, "cjs", code);
    return path;
  };
}
