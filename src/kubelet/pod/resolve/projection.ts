import { posix } from "node:path";
import * as resources from "../../../kube/api/resources.ts";
import type * as core from "../../../kube/api/types.ts";
import type { Pod, Volume } from "../../../kube/api/types.ts";
import { PodRefusedError, type VolumeFile } from "../../../sdk/provider.ts";
import { fieldValue, resourceValue, type Placement } from "./downward.ts";
import type { SourceReader } from "./pod-sources.ts";

export interface VolumeInputs {
  pod: Pod;
  reader: SourceReader;
  placement: Placement;
  /** Whether the pod has, or now gets, a claim that no other pod may use with it. */
  takeAlone?: (claim: string) => boolean;
  /** The volume's files as the backend last stored them. */
  previous?: readonly VolumeFile[];
}

type Item = Omit<VolumeFile, "mode"> & { mode?: number };
type Data = Map<string, Buffer>;

/** A configMap, secret or downwardAPI volume is a projection of one source. */
export function projectionOf(volume: Volume): core.ProjectedVolumeSource | undefined {
  const { configMap, secret, downwardAPI } = volume;
  if (configMap) return { defaultMode: configMap.defaultMode, sources: [{ configMap }] };
  if (secret) return { defaultMode: secret.defaultMode, sources: [{ secret: { ...secret, name: secret.secretName } }] };
  if (downwardAPI) return { defaultMode: downwardAPI.defaultMode, sources: [{ downwardAPI }] };
  return volume.projected;
}

function decoded(values: Record<string, string | null> | undefined, encoding: BufferEncoding): [string, Buffer][] {
  return Object.entries(values ?? {}).map(([key, value]) => [key, Buffer.from(value ?? "", encoding)]);
}

function selectKeys(kind: "configmap" | "secret", source: core.SecretProjection, data: Data | undefined): Item[] {
  const { name, items, optional } = source;
  if (!data && !optional) throw new Error(`${kind} "${name}" not found`);
  if (!items?.length) return Array.from(data ?? [], ([path, content]) => ({ path, content }));
  return items.flatMap(({ key, path, mode }) => {
    const content = data?.get(key);
    if (content) return { path, mode, content };
    if (optional) return [];
    const what = kind === "secret" ? "references non-existent secret" : "configmap references non-existent config";
    throw new Error(`${what} key: ${key}`);
  });
}

function downwardItem(item: core.DownwardAPIVolumeFile, { pod, placement }: VolumeInputs): Item {
  const { path, mode, fieldRef, resourceFieldRef } = item;
  const value = resourceFieldRef
    ? resourceValue(pod, { containerName: "", ...resourceFieldRef }, placement)
    : fieldValue(pod, fieldRef?.fieldPath ?? "", placement);
  return { path, mode, content: Buffer.from(value) };
}

async function tokenItem({ path, ...wanted }: core.ServiceAccountTokenProjection, inputs: VolumeInputs): Promise<Item> {
  const file = inputs.previous?.find((candidate) => candidate.path === cleanPath(path));
  const previous = file?.grant && { text: file.content.toString(), grant: file.grant };
  const { text, grant } = await inputs.reader.token(inputs.pod, { ...wanted, previous });
  return { path, content: Buffer.from(text), grant };
}

async function itemsOf(source: core.VolumeProjection, inputs: VolumeInputs): Promise<Item[]> {
  const { configMap, secret, downwardAPI, serviceAccountToken, ...others } = source;
  const { pod, reader } = inputs;
  const { namespace } = pod.metadata;
  if (configMap) {
    const [found] = await reader.read(resources.configMaps, { namespace, name: configMap.name ?? "" });
    const data = found && new Map([...decoded(found.data, "utf8"), ...decoded(found.binaryData, "base64")]);
    return selectKeys("configmap", configMap, data);
  }
  if (secret) {
    const [found] = await reader.read(resources.secrets, { namespace, name: secret.name ?? "" });
    return selectKeys("secret", secret, found && new Map(decoded(found.data, "base64")));
  }
  if (downwardAPI) return (downwardAPI.items ?? []).map((item) => downwardItem(item, inputs));
  if (serviceAccountToken) return [await tokenItem(serviceAccountToken, inputs)];
  const [kind] = Object.keys(others);
  if (kind) throw new PodRefusedError(`projected sources of the kind ${kind} are not supported`);
  return [];
}

/** Names that begin with two dots are kept for the versions of the volume. */
function cleanPath(path: string): string {
  const clean = posix.normalize(path).replace(/\/$/, "");
  if (/^(\/|\.\.|\.?$)/.test(clean)) throw new Error(`invalid path: ${JSON.stringify(path)} is no file of the volume`);
  return clean;
}

/** The files, sorted by path. Of two with one path, the later counts. */
export async function projectedFiles(
  { sources, defaultMode = 0o644 }: core.ProjectedVolumeSource,
  inputs: VolumeInputs,
): Promise<VolumeFile[]> {
  const results = await Promise.allSettled((sources ?? []).map((source) => itemsOf(source, inputs)));
  const errors = results.flatMap((result) => (result.status === "rejected" ? (result.reason as Error) : []));
  const [first] = errors;
  if (first) {
    const all = errors.length > 1 ? new Error(`[${errors.map(({ message }) => message).join(", ")}]`) : first;
    throw errors.find((error) => error instanceof PodRefusedError) ?? all;
  }
  const files = new Map<string, VolumeFile>();
  for (const item of results.flatMap((result) => (result.status === "fulfilled" ? result.value : []))) {
    const path = cleanPath(item.path);
    files.set(path, { ...item, path, mode: item.mode ?? defaultMode });
  }
  return [...files.values()].sort((a, b) => (a.path < b.path ? -1 : 1));
}
