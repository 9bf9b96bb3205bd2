/** An image that the site has already: a SIF file, or a sandbox folder. */

import { existsSync } from "node:fs";
import { realpath, stat } from "node:fs/promises";
import { join } from "node:path";
import { meaningOf } from "../host/files.ts";
import type { ImageContent } from "../host/image-content.ts";
import type { ImageConfig } from "./registry/manifest.ts";
import { apptainerConfig, readSif } from "./sif.ts";

/** `imagePaths` are the folders that the operator allows. A symlink may lead from one of them only to another. */
export async function openImageFile(
  path: string,
  imagePaths: readonly string[],
): Promise<{ id: string; config: ImageConfig; content: ImageContent }> {
  const allowed = [...imagePaths, ...(await Promise.all(imagePaths.map((root) => realpath(root).catch(() => root))))];
  function requireAllowed(candidate: string, problem: string): void {
    if (!allowed.some((root) => join(candidate, "/").startsWith(join(root, "/"))))
      throw new Error(`it ${problem} this node's imagePaths`);
  }
  requireAllowed(path, "is not below");
  const file = await realpath(path).catch((error: unknown) => Promise.reject(new Error(meaningOf(error))));
  requireAllowed(file, "leads out of");
  const stats = await stat(file);
  if (stats.isFile()) {
    const { offset, config } = await readSif(file);
    return { id: file, config, content: { layers: [{ file, offset }] } };
  }
  if (!existsSync(join(file, ".singularity.d"))) throw new Error("it is neither a SIF file nor a sandbox folder");
  return { id: file, config: apptainerConfig, content: { rootfs: file } };
}
