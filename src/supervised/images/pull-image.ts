import { mkdir } from "node:fs/promises";
import { adoptRootfs } from "./adopt-rootfs.ts";
import type { Workplace } from "./apptainer-build.ts";
import { fetchImage, type Source } from "./fetch-image.ts";
import type { CachedImage, ImageCache } from "./image-cache.ts";
import { Layout } from "./layout.ts";
import { unpackImage } from "./unpack-image.ts";

/** Asks the registry what a reference stands for, and brings that image into the cache unless it is there. */
export async function pullImage(workplace: Workplace, source: Source, cache: ImageCache): Promise<CachedImage> {
  const { reference } = source;
  await mkdir(workplace.folder, { mode: 0o700 });
  const skipped = cache.find(reference)?.layers ?? [];
  let manifest = await fetchImage(workplace, source, skipped);
  const id = `${reference.repository}@${manifest.digest}`;
  const present = cache.get(id);
  if (present) return present;

  if (manifest.layers.some((layer) => skipped.some(({ digest }) => digest === layer.digest))) {
    // The tag has moved to an image that shares layers with the old one, and those were not downloaded.
    const exact = { ...reference, suffix: `@${manifest.digest}` };
    manifest = await fetchImage(workplace, { ...source, reference: exact }, []);
  }
  const config = await new Layout(workplace.folder).configOf(manifest);
  const rootfs = await unpackImage(workplace, manifest);
  const bytes = await adoptRootfs(rootfs, workplace.signal);
  workplace.signal.throwIfAborted();
  return cache.add({ id, config, layers: manifest.layers, bytes }, rootfs);
}
