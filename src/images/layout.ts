import { createHash } from "node:crypto";
import { readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { parseJson } from "../data/parse-json.ts";
import { makeFolder } from "../host/files.ts";
import { layoutPath } from "./run-apptainer.ts";

/** The part of an image's configuration that decides how it runs. */
export interface ImageConfig {
  Entrypoint?: string[];
  Cmd?: string[];
  Env?: string[];
  WorkingDir?: string;
  User?: string;
  StopSignal?: string;
  /** The paths alone. */
  Volumes?: string[];
}

export interface Descriptor {
  mediaType: string;
  digest: string;
  size: number;
}

export interface Manifest {
  digest: string;
  config: Descriptor;
  layers: Descriptor[];
}

const largestDocument = 4 * 2 ** 20;
const descriptor = z.object({
  mediaType: z.string(),
  digest: z.string().regex(/^sha256:[a-f0-9]{64}$/),
  size: z.int().nonnegative(),
});
const manifestSchema = z.object({ config: descriptor, layers: z.array(descriptor) });
const words = z.array(z.string()).nullish();
const word = z.string().nullish();
const keys = z
  .record(z.string(), z.unknown())
  .transform((record) => Object.keys(record))
  .nullish();
const configSchema = z.object({
  config: z
    .object({
      Entrypoint: words,
      Cmd: words,
      Env: words,
      WorkingDir: word,
      User: word,
      StopSignal: word,
      Volumes: keys,
    })
    .nullish(),
});

/** The OCI image layout that Apptainer keeps as its cache during one pull. */
export class Layout {
  readonly index: string;
  readonly #workplace: string;
  readonly #blobs: string;

  constructor(workplace: string) {
    this.#workplace = workplace;
    this.index = join(workplace, layoutPath, "index.json");
    this.#blobs = join(workplace, layoutPath, "blobs/sha256");
  }

  /**
   * Empties the layout, and damages its index. Apptainer has no command that only downloads, but it reads the index
   * once it has every blob, and gives up there.
   */
  async reset(): Promise<void> {
    await rm(this.#blobs, { recursive: true, force: true });
    makeFolder(this.#workplace, this.#blobs, 0o700);
    await writeFile(this.index, "stop here");
  }

  /** How much has arrived, unfinished blobs included. */
  async bytes(): Promise<number> {
    const files = await Promise.all((await readdir(this.#blobs)).map((name) => stat(join(this.#blobs, name))));
    return files.reduce((sum, { size }) => sum + size, 0);
  }

  #pathOf(digest: string): string {
    return join(this.#blobs, digest.slice("sha256:".length));
  }

  async add(mediaType: string, content: Buffer): Promise<Descriptor> {
    const digest = `sha256:${createHash("sha256").update(content).digest("hex")}`;
    await writeFile(this.#pathOf(digest), content);
    return { mediaType, digest, size: content.length };
  }

  /**
   * The manifest among the blobs, which Apptainer writes last. A layer may look like one, but only the real one names
   * every other blob, since no blob can hold its own digest.
   */
  async findManifest(): Promise<Manifest | undefined> {
    const digests = (await readdir(this.#blobs)).map((name) => `sha256:${name}`);
    for (const digest of digests) {
      const { data } = manifestSchema.safeParse(await this.#readJson(digest));
      if (!data) continue;
      const named = [digest, ...[data.config, ...data.layers].map((blob) => blob.digest)];
      const complete = named.every((blob) => digests.includes(blob));
      if (complete && digests.every((blob) => named.includes(blob))) return { digest, ...data };
    }
    return undefined;
  }

  async configOf({ config, layers }: Manifest): Promise<ImageConfig> {
    if (!/^application\/vnd\.(?:oci\.image\.config|docker\.container\.image)\.v1\+json$/.test(config.mediaType)) {
      throw new Error(`it is not a container image, but ${JSON.stringify(config.mediaType.slice(0, 100))}`);
    }
    const { data } = configSchema.safeParse(await this.#readJson(config.digest));
    if (!data) throw new Error("its configuration is malformed");
    if (layers.length === 0) throw new Error("it has no layers");
    return Object.fromEntries(Object.entries(data.config ?? {}).filter(([, value]) => value?.length));
  }

  async #readJson(digest: string): Promise<unknown> {
    const path = this.#pathOf(digest);
    if ((await stat(path)).size > largestDocument) return undefined;
    return parseJson(await readFile(path, "utf8"));
  }
}
