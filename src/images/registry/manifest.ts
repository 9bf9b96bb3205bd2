/** The documents by which a registry describes an image. */

import { z } from "zod";
import { parseJson } from "../../data/parse-json.ts";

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
  /** Ours: the scripts in /.singularity.d/env set its variables. */
  HasEnvScripts?: boolean;
}

/** An overlay takes its layers' names in one page. */
const mostLayers = 256;
const digest = z.string().regex(/^sha256:[a-f0-9]{64}$/);
const descriptor = z.object({ mediaType: z.string(), digest, size: z.int().nonnegative() });
const manifestSchema = z.object({ config: descriptor, layers: z.array(descriptor) });
const platform = z.object({ os: z.string(), architecture: z.string(), variant: z.string().default("") });
const indexSchema = z.object({ manifests: z.array(z.object({ digest, platform: platform.optional() })) });
const words = z.array(z.string()).nullish();
const word = z.string().nullish();
const keys = z
  .record(z.string(), z.unknown())
  .transform((record) => Object.keys(record))
  .nullish();
const settingsSchema = z
  .object({ Entrypoint: words, Cmd: words, Env: words, WorkingDir: word, User: word, StopSignal: word, Volumes: keys })
  .transform((settings): ImageConfig =>
    Object.fromEntries(Object.entries(settings).filter(([, value]) => value?.length)),
  );
const configSchema = z.object({ rootfs: z.object({ diff_ids: z.array(digest) }), config: settingsSchema.nullish() });

/** The part of a configuration that is named `config`. A malformed one says nothing. */
export function parseSettings(text: string): ImageConfig {
  return settingsSchema.safeParse(parseJson(text)).data ?? {};
}

export type Descriptor = z.output<typeof descriptor>;
export type Manifest = z.output<typeof manifestSchema>;

/** The variants that every processor of an architecture runs. Slurm's hosts may be older than the one that pulls. */
const baselines = { x64: ["amd64", "amd64/v1"], arm64: ["arm64", "arm64/v8", "arm64/v8.0"] };

/** The digest of the manifest for this host, or undefined if the text is no index of manifests. */
export function chosenFrom(text: string, arch: string = process.arch): string | undefined {
  const manifests = indexSchema.safeParse(parseJson(text)).data?.manifests;
  if (!manifests) return undefined;
  const wanted = (arch === "arm64" ? baselines.arm64 : baselines.x64).map((name) => `linux/${name}`);
  const offered = manifests.map(({ platform: { os = "", architecture = "", variant = "" } = {} }) =>
    [os, architecture, variant].filter(Boolean).join("/"),
  );
  // One that names no platform is for any.
  const chosen = manifests[offered.findIndex((name) => wanted.includes(name))] ?? manifests[offered.indexOf("")];
  if (!chosen) throw new Error(`it has no image for ${wanted[0]}, only for ${offered.join(", ").slice(0, 300)}`);
  return chosen.digest;
}

export function isSif({ layers }: Manifest): boolean {
  return layers.length === 1 && /^appli\w+\/vnd\.sylabs\.sif\.layer\./.test(layers[0]?.mediaType ?? "");
}

/** Throws unless it describes an image that can run. */
export function parseManifest(text: string): Manifest {
  const { data } = manifestSchema.safeParse(parseJson(text));
  if (!data) throw new Error("its manifest is malformed, or of Docker's first schema");
  const { mediaType } = data.config;
  if (!isSif(data) && !/^application\/vnd\.(?:oci\.image\.config|docker\.container\.image)\.v1\+json$/.test(mediaType))
    throw new Error(`it is not a container image, but ${JSON.stringify(mediaType.slice(0, 100))}`);
  if (data.layers.length === 0) throw new Error("it has no layers");
  if (data.layers.length > mostLayers) throw new Error(`it has more than ${mostLayers} layers`);
  return data;
}

/** `diffIds` are the digests of its layers without their compression. */
export function parseConfig(text: string, { layers }: Manifest): { config: ImageConfig; diffIds: string[] } {
  const { data } = configSchema.safeParse(parseJson(text));
  if (data?.rootfs.diff_ids.length !== layers.length) throw new Error("its configuration is malformed");
  return { config: data.config ?? {}, diffIds: data.rootfs.diff_ids };
}
