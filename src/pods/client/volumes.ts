import { posix } from "node:path";
import { z } from "zod";
import type { Container, Pod, Volume } from "../../kube/api/types.ts";
import {
  PodRefusedError,
  WaitingError,
  type PodContext,
  type ResolvedVolume,
  type VolumeFile,
} from "../../sdk/provider.ts";
import type { VolumeSpec } from "../protocol/volume-spec.ts";
import { isWithin } from "../supervisor/volumes/paths.ts";

export interface AllowedPath {
  path: string;
  readOnly: boolean;
  /** Only claims may lead here, and each to one folder in it. */
  forClaims?: boolean;
}

export const absolutePath = z.string().regex(/^\/[^\0]*$/, "must be an absolute path");

/** The provider key `hostPaths`: what pods may mount of the host. */
export const hostPathsOption = z
  .array(
    z
      .union([absolutePath, z.strictObject({ path: absolutePath, readOnly: z.boolean().optional() })], {
        error: "must be an absolute path, or { path, readOnly: true }",
      })
      .transform((entry): AllowedPath => {
        const { path, readOnly = false } = typeof entry === "string" ? { path: entry } : entry;
        return { path: posix.resolve(path), readOnly };
      }),
  )
  .transform((entries, context) => {
    for (const [index, { path, readOnly }] of entries.entries()) {
      const outer = readOnly && entries.find((other) => !other.readOnly && isWithin(other.path, path));
      const message = outer && `cannot be read-only, since pods may write to all of ${outer.path}`;
      if (message) context.addIssue({ code: "custom", path: [index], message });
    }
    return entries;
  })
  .prefault([]);

/** A writable entry comes first, and then the outermost: a pod could have replaced an inner one with a symlink. */
function entryFor(path: string, hostPaths: readonly AllowedPath[]): AllowedPath | undefined {
  return hostPaths
    .filter((entry) => !entry.forClaims && isWithin(entry.path, path))
    .sort((a, b) => Number(a.readOnly) - Number(b.readOnly) || a.path.length - b.path.length)[0];
}

/** A provisioned folder is an entry by itself, so that no link in it leads to another claim's. */
function provisionedEntry(path: string, hostPaths: readonly AllowedPath[]): AllowedPath | undefined {
  const isProvisioned = hostPaths.some((entry) => entry.forClaims && entry.path === posix.dirname(path));
  return isProvisioned ? { path, readOnly: false } : undefined;
}

function specOf(
  { name, secret, projected }: Volume,
  volume: ResolvedVolume,
  hostPaths: readonly AllowedPath[],
  hasFsGroup: boolean,
): VolumeSpec {
  if (volume.type === "emptyDir") return { name, ...volume };
  if (volume.type === "files") {
    const files = volume.files.map(({ content, mode, ...file }) => ({
      ...file,
      mode: hasFsGroup ? mode | 0o440 : mode,
      base64: content.toString("base64"),
    }));
    return { name, type: "files", files, ...((secret ?? projected) && { secret: true }) };
  }
  const path = posix.normalize(volume.path).replace(/(.)\/$/, "$1");
  const { persistentVolume, ...source } = volume;
  const provisioned = persistentVolume ? provisionedEntry(path, hostPaths) : undefined;
  const entry = provisioned ?? entryFor(path, hostPaths);
  if (!entry) {
    const message = `Volume "${name}" cannot be mounted: ${volume.path} is not among this node's hostPaths.`;
    throw new PodRefusedError(message, "HostPathNotAllowed");
  }
  return {
    name,
    ...source,
    path,
    allowed: entry.path,
    readOnly: volume.readOnly || entry.readOnly,
    ...(provisioned && { provisioned: true }),
  };
}

export function mountedBy(containers: readonly Pick<Container, "volumeMounts">[]): Set<string> {
  return new Set(containers.flatMap(({ volumeMounts = [] }) => volumeMounts.map(({ name }) => name)));
}

function filesOf(volume: VolumeSpec | undefined): VolumeFile[] | undefined {
  if (volume?.type !== "files") return undefined;
  return volume.files.map(({ base64, ...file }) => ({ ...file, content: Buffer.from(base64, "base64") }));
}

export interface VolumeSpecs {
  volumes: VolumeSpec[];
  /** The messages of FailedMount events: why a volume is missing from `volumes`, or keeps its previous content. */
  failures: string[];
  /** Whether a missing volume keeps this container from starting. */
  holdsBack(this: void, container: Container): boolean;
}

/**
 * The volumes that the pod's containers mount, but for images. One that the pod already has is never taken from it,
 * and one that only ephemeral containers mount is their concern alone.
 */
export async function volumeSpecs(
  { spec }: Pod,
  context: Pick<PodContext, "resolveVolume">,
  { hostPaths, previous = [] }: { hostPaths: readonly AllowedPath[]; previous?: readonly VolumeSpec[] },
): Promise<VolumeSpecs> {
  const essential = mountedBy([...(spec.initContainers ?? []), ...spec.containers]);
  const forDebugging = mountedBy(spec.ephemeralContainers ?? []);

  async function resolve(source: Volume): Promise<{ name: string; volume?: VolumeSpec; failure?: string }> {
    const { name } = source;
    const kept = previous.find((volume) => volume.name === name);
    try {
      return {
        name,
        volume: specOf(
          source,
          await context.resolveVolume(source, { previous: filesOf(kept) }),
          hostPaths,
          spec.securityContext?.fsGroup !== undefined,
        ),
      };
    } catch (error) {
      const podGoesOn = kept !== undefined || !essential.has(name);
      if (!(error instanceof WaitingError || (podGoesOn && error instanceof PodRefusedError))) throw error;
      return { name, volume: kept, failure: error.message };
    }
  }
  const mounted = (spec.volumes ?? []).filter(
    ({ name, image }) => !image && (essential.has(name) || forDebugging.has(name)),
  );
  const results = await Promise.all(mounted.map(resolve));
  const missing = results.filter(({ volume }) => !volume);
  return {
    volumes: results.flatMap(({ volume }) => volume ?? []),
    failures: results.flatMap(({ failure }) => failure ?? []),
    holdsBack: (container) => missing.some(({ name }) => essential.has(name) || mountedBy([container]).has(name)),
  };
}
