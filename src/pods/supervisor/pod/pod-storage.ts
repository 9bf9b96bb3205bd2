import type { PodFolder } from "../../protocol/pod-folder.ts";
import { diskUsage } from "../stats/disk-usage.ts";
import type { PodVolumes } from "../volumes/pod-volumes.ts";
import type { ContainerLoop } from "./container-loop.ts";
import type { StorageMeter } from "./storage-limits.ts";

/** For one look at a pod, in which no folder is walked twice. */
export function storageMeter(
  folder: PodFolder,
  volumes: PodVolumes,
  loops: ReadonlyMap<string, ContainerLoop>,
): StorageMeter {
  const known = new Map<string, number>();
  async function once(key: string, measure: () => Promise<number>): Promise<number> {
    const bytes = known.get(key) ?? (await measure());
    known.set(key, bytes);
    return bytes;
  }
  const sizeOf = (path: string): Promise<number> => once(path, async () => (await diskUsage(path)).bytes);
  const container = async (name: string): Promise<number> =>
    (await sizeOf(folder.logs(name))) +
    (await once(name, async () => (await loops.get(name)?.current?.process.writtenBytes?.()) ?? 0));

  return {
    container,
    async volume(name): Promise<number> {
      const found = volumes.emptyDirs().find((volume) => volume.name === name);
      return found ? sizeOf(found.path) : 0;
    },
    async pod(): Promise<number> {
      let bytes = await sizeOf(folder.work);
      for (const name of loops.keys()) bytes += await container(name);
      for (const { path, inMemory } of volumes.emptyDirs()) if (!inMemory) bytes += await sizeOf(path);
      return bytes;
    },
  };
}
