import { stat } from "node:fs/promises";
import { join } from "node:path";
import { diskUsage } from "../../stats/disk-usage.ts";

/** What a container has written to its root: the overlay's upper layer, or what has changed in its copy of the image. */
export async function writtenBytes(folder: string): Promise<number> {
  const setUp = await stat(join(folder, "init.json")).catch(() => undefined);
  const upper = await diskUsage(join(folder, "upper"));
  return upper.bytes + (setUp ? (await diskUsage(join(folder, "rootfs"), setUp.ctimeMs)).bytes : 0);
}
