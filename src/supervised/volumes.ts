import { posix } from "node:path";
import { z } from "zod";
import { allContainers } from "../kube/pods.ts";
import type { Pod, Volume } from "../kube/types.ts";
import { PodRefusedError, WaitingError, type PodContext, type ResolvedVolume } from "../provider.ts";
import { isWithin } from "../supervisor/volumes/paths.ts";
import type { VolumeSpec } from "../supervisor/volumes/volume-spec.ts";

export interface AllowedPath {
  path: string;
  readOnly: boolean;
}

const absolutePath = z.string().regex(/^\/[^\0]*$/, "must be an absolute path");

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
  .default([]);

/** A writable entry comes first, and then the outermost: a pod could have replaced an inner one with a symlink. */
function entryFor(path: string, hostPaths: readonly AllowedPath[]): AllowedPath | undefined {
  return hostPaths
    .filter((entry) => isWithin(entry.path, path))
    .sort((a, b) => Number(a.readOnly) - Number(b.readOnly) || a.path.length - b.path.length)[0];
}

function specOf(name: string, volume: ResolvedVolume, hostPaths: readonly AllowedPath[]): VolumeSpec {
  if (volume.type === "emptyDir") return { name, ...volume };
  if (volume.type === "files") {
    const files = volume.files.map(({ path, mode, content }) => ({ path, mode, base64: content.toString("base64") }));
    return { name, type: "files", files };
  }
  const path = posix.normalize(volume.path).replace(/(.)\/$/, "$1");
  const entry = entryFor(path, hostPaths);
  if (!entry) {
    const message = `Volume "${name}" cannot be mounted: ${volume.path} is not among this node's hostPaths.`;
    throw new PodRefusedError(message, "HostPathNotAllowed");
  }
  return { name, ...volume, path, allowed: entry.path, readOnly: volume.readOnly || entry.readOnly };
}

function mountedVolumes({ spec }: Pod): Volume[] {
  const names = new Set(allContainers(spec).flatMap(({ volumeMounts = [] }) => volumeMounts.map(({ name }) => name)));
  return (spec.volumes ?? []).filter(({ name }) => names.has(name));
}

export interface VolumeSpecs {
  volumes: VolumeSpec[];
  /** Why a volume is missing from `volumes`, as the message of a FailedMount event. */
  waiting?: string;
  /** Why a volume keeps its previous content, in the same form. It holds nothing back. */
  stale?: string;
}

/** The volumes that the pod's containers mount. One that the pod already has is never taken from it. */
export async function volumeSpecs(
  pod: Pod,
  context: PodContext,
  { hostPaths, previous = [] }: { hostPaths: readonly AllowedPath[]; previous?: readonly VolumeSpec[] },
): Promise<VolumeSpecs> {
  async function resolve(volume: Volume): Promise<VolumeSpecs> {
    try {
      return { volumes: [specOf(volume.name, await context.resolveVolume(volume), hostPaths)] };
    } catch (error) {
      const kept = previous.find(({ name }) => name === volume.name);
      if (!(error instanceof WaitingError || (kept && error instanceof PodRefusedError))) throw error;
      return kept ? { volumes: [kept], stale: error.message } : { volumes: [], waiting: error.message };
    }
  }
  const results = await Promise.all(mountedVolumes(pod).map(resolve));
  return {
    volumes: results.flatMap(({ volumes }) => volumes),
    waiting: results.find(({ waiting }) => waiting)?.waiting,
    stale: results.find(({ stale }) => stale)?.stale,
  };
}
