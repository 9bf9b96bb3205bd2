/** Turns what a registry has into the files of the cache, within a pull's own folder. */

import { mkdir, open, readFile, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../data/errors.ts";
import type { StagedImage, StagedLayer } from "../image-record.ts";
import { surveyArchive } from "../layers/layer-archive.ts";
import { readLayerIndex, writeLayerFile } from "../layers/layer-file.ts";
import { planLayer } from "../layers/layer-plan.ts";
import { maskOf } from "../layers/mask.ts";
import { readSif } from "../sif.ts";
import { chosenFrom, isSif, parseConfig, parseManifest, type Descriptor, type Manifest } from "./manifest.ts";
import { copyImage, type Remote } from "./skopeo.ts";

export interface Download {
  remote: Remote;
  /** The program's path. */
  mksquashfs: string;
  digest: string;
  manifest: Manifest;
  /** Those that the cache has and the puller may use, by the digests of their blobs. */
  known: ReadonlyMap<string, StagedLayer>;
}

const largestConfig = 4 * 2 ** 20;

function hexOf(digest: string): string {
  return digest.slice("sha256:".length);
}

async function downloadSif({ remote, digest, manifest, known }: Download): Promise<StagedImage> {
  const { digest: blob, size } = manifest.layers[0] as Descriptor;
  const present = known.get(blob);
  if (present) return { config: (await readSif(present.file)).config, mask: [], layers: [present] };
  await copyImage(remote, digest, ["dir:artifact"]);
  const file = join(remote.folder, "artifact", hexOf(blob));
  const handle = await open(file);
  await handle.sync().finally(() => handle.close());
  const { offset, config } = await readSif(file);
  const layer = { name: hexOf(blob), blob, file, offset };
  // Only unpacking would tell, and Apptainer's compression makes about a third.
  return { config, mask: [], layers: [{ ...layer, bytes: (await stat(file)).size, unpackedBytes: 3 * size }] };
}

async function packLayer(download: Download, archive: string, blob: string, diffId: string): Promise<StagedLayer> {
  const { remote, mksquashfs } = download;
  const { folder, signal } = remote;
  const { entries, digest, unpackedBytes } = await surveyArchive(archive, signal);
  if (digest !== diffId) throw new Error(`its content has the wrong digest: ${digest}, and not ${diffId}`);
  const file = join(folder, `${hexOf(blob)}.layer`);
  await writeLayerFile(file, { archive, plan: planLayer(entries) }, { mksquashfs, signal });
  return { name: hexOf(diffId), blob, file, bytes: (await stat(file)).size, unpackedBytes };
}

export async function downloadImage(download: Download): Promise<StagedImage> {
  const { remote, digest, manifest, known } = download;
  if (isSif(manifest)) return downloadSif(download);
  if (manifest.config.size > largestConfig) throw new Error("its configuration is larger than 4 MiB");
  const layout = join(remote.folder, "layout");
  const pathOf = (blob: string): string => join(layout, "blobs/sha256", hexOf(blob));
  for (const path of ["", "blobs", "blobs/sha256"]) await mkdir(join(layout, path));
  // skopeo fetches no blob that the layout has.
  for (const { digest: blob } of manifest.layers) if (known.has(blob)) await writeFile(pathOf(blob), "");
  await copyImage(remote, digest, ["--dest-compress-format", "gzip", "oci:layout"]);
  // Converting may have changed every digest.
  const copiedDigest = chosenFrom(await readFile(join(layout, "index.json"), "utf8")) ?? "";
  const copied = parseManifest(await readFile(pathOf(copiedDigest), "utf8"));
  const { config, diffIds } = parseConfig(await readFile(pathOf(copied.config.digest), "utf8"), manifest);

  const ready = new Map(known);
  const layers: StagedLayer[] = [];
  for (const [index, { digest: blob }] of manifest.layers.entries()) {
    const [archive, diffId = ""] = [pathOf(copied.layers[index]?.digest ?? ""), diffIds[index]];
    try {
      const layer = ready.get(blob) ?? (await packLayer(download, archive, blob, diffId));
      if (layer.name !== hexOf(diffId)) throw new Error(`its content has the wrong digest, and not ${diffId}`);
      ready.set(blob, layer);
      layers.push(layer);
    } catch (error) {
      throw new Error(`layer ${blob}: ${messageOf(error)}`, { cause: error });
    }
  }
  return { config, layers, mask: maskOf(await Promise.all(layers.map(({ file }) => readLayerIndex(file)))) };
}
