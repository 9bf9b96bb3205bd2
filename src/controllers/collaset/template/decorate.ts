/** Applies one decoration to a pod template. */

import type { Container, ObjectMeta, PodSpec } from "../../../exports/kube.ts";
import { isMap, type Writable, writableCopy } from "../../../exports/sdk.ts";
import type { DecorationContent, MetadataPatch, PrimaryPatch } from "../api/types.ts";

/** RFC 7386. */
function mergePatch(target: unknown, patch: unknown): unknown {
  if (!isMap(patch)) return patch;
  const merged = new Map(Object.entries(isMap(target) ? target : {}));
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) merged.delete(key);
    else merged.set(key, mergePatch(merged.get(key), value));
  }
  return Object.fromEntries(merged);
}

function mergeJson(key: string, before: string | undefined, patch: string): string {
  try {
    return before ? JSON.stringify(mergePatch(JSON.parse(before), JSON.parse(patch))) : patch;
  } catch (error) {
    throw new Error(`MergePatchJson needs JSON in the annotation ${key}`, { cause: error });
  }
}

function patchMetadata(metadata: Writable<ObjectMeta>, patch: MetadataPatch): void {
  for (const part of ["labels", "annotations"] as const) {
    const before = new Map(Object.entries(metadata[part] ?? {}));
    const entries = Object.entries(patch[part] ?? {}).map(([key, value]): [string, string] => {
      if (patch.patchPolicy === "MergePatchJson") return [key, mergeJson(key, before.get(key), value)];
      return [key, patch.patchPolicy === "Overwrite" ? value : (before.get(key) ?? value)];
    });
    if (entries.length > 0) metadata[part] = Object.fromEntries([...before, ...entries]);
  }
}

/** Each addition takes the place of the item with its key, or goes to the end. */
export function overwritten<T>(
  items: readonly T[] | undefined,
  additions: readonly T[] | undefined,
  key: keyof T,
): T[] | undefined {
  if (!additions?.length) return items?.slice();
  const result = [...(items ?? [])];
  for (const addition of additions) {
    const index = (items ?? []).findIndex((item, at) => item[key] === addition[key] && result[at] === item);
    result[index < 0 ? result.length : index] = addition;
  }
  return result;
}

function targetsOf(containers: Writable<Container>[], { targetPolicy, name }: PrimaryPatch): Writable<Container>[] {
  if (targetPolicy === "ByName") return containers.filter((container) => container.name === name);
  if (targetPolicy === "First") return containers.slice(0, 1);
  return targetPolicy === "Last" ? containers.slice(-1) : containers;
}

/** Changes `metadata` and `spec`. */
export function decorate(
  metadata: Writable<ObjectMeta>,
  spec: Writable<PodSpec>,
  { template: original }: DecorationContent,
): void {
  const template = writableCopy(original ?? {});
  for (const patch of template.metadata ?? []) patchMetadata(metadata, patch);
  for (const container of template.initContainers ?? []) {
    if (!spec.initContainers?.some(({ name }) => name === container.name)) (spec.initContainers ??= []).push(container);
  }
  for (const patch of template.primaryContainers ?? []) {
    for (const container of targetsOf(spec.containers, patch)) {
      container.image = patch.image || container.image;
      container.env = overwritten(container.env, patch.env, "name");
      container.volumeMounts = overwritten(container.volumeMounts, patch.volumeMounts, "name");
    }
  }
  let front = 0;
  for (const { injectPolicy, ...container } of template.containers ?? []) {
    const index = spec.containers.findIndex(({ name }) => name === container.name);
    if (index >= 0) spec.containers[index] = container;
    else if (injectPolicy === "AfterPrimaryContainer") spec.containers.push(container);
    else spec.containers.splice(front++, 0, container);
  }
  spec.volumes = overwritten(spec.volumes, template.volumes, "name");
  const { overrideAffinity, nodeSelectorTerms = [] } = template.affinity ?? {};
  spec.affinity = overrideAffinity ?? spec.affinity;
  if (nodeSelectorTerms.length > 0) {
    const affinity = ((spec.affinity ??= {}).nodeAffinity ??= {});
    const before = affinity.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
    affinity.requiredDuringSchedulingIgnoredDuringExecution = { nodeSelectorTerms: [...before, ...nodeSelectorTerms] };
  }
  spec.tolerations = overwritten(spec.tolerations, template.tolerations, "key");
  spec.runtimeClassName = template.runtimeClassName || spec.runtimeClassName;
}
