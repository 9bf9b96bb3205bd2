/** What Kubernetes lets a running pod change: its metadata, its containers' images, and their CPU and memory. */

import type { Container, Pod, PodSpec } from "../../../exports/kube.ts";
import { type Writable } from "../../../exports/sdk.ts";
import { canonical, canonicalText } from "../template/canonical.ts";
import { changeImages, imageAwaited } from "./images.ts";
import type { InPlaceUpdater, PodChange } from "./in-place-updater.ts";
import { isResizable } from "./resize.ts";

function firstDifference(a: unknown, b: unknown, path: string): string | undefined {
  if (canonicalText(a) === canonicalText(b)) return undefined;
  if (typeof a !== "object" || typeof b !== "object" || !a || !b) return path;
  if (Array.isArray(a) && Array.isArray(b) && a.length !== b.length) return path;
  const [left, right] = [new Map(Object.entries(a)), new Map(Object.entries(b))];
  for (const key of new Set([...left.keys(), ...right.keys()])) {
    const found = firstDifference(
      left.get(key),
      right.get(key),
      Array.isArray(a) ? `${path}[${key}]` : `${path}.${key}`,
    );
    if (found) return found;
  }
  return path;
}

/** A Slurm job takes its options from these once, when it is submitted. */
const readOnce = /^(slurm\.farlet\.io\/|slurm\.hpk\.io\/flags$|slurm-job\.vk\.io\/flags$)/;

function obstacle({ from, to }: PodChange): string | undefined {
  const [had = {}, has = {}] = [from.metadata.annotations, to.metadata.annotations];
  const option = Object.keys({ ...had, ...has }).find((key) => readOnce.test(key) && had[key] !== has[key]);
  if (option) return `the annotation ${option} cannot change in a running pod`;
  const containers = from.spec.containers.map((before, index): Container => {
    const after = to.spec.containers[index] ?? before;
    return { ...before, image: after.image, resources: (isResizable(before, after) ? after : before).resources };
  });
  const reachable: PodSpec = { ...from.spec, containers };
  const path = firstDifference(canonical(reachable), canonical(to.spec), "spec");
  return path && `${path} cannot change in a running pod`;
}

/** Only what differs between the templates is touched, so that other writers' keys survive. */
function edit(pod: Writable<Pod>, { from, to }: PodChange): void {
  for (const part of ["labels", "annotations"] as const) {
    const [before, after] = [from, to].map(({ metadata }) => new Map(Object.entries(metadata[part] ?? {})));
    const result = new Map(Object.entries(pod.metadata[part] ?? {}));
    for (const key of before?.keys() ?? []) if (!after?.has(key)) result.delete(key);
    for (const [key, value] of after ?? []) if (before?.get(key) !== value) result.set(key, value);
    pod.metadata[part] = Object.fromEntries(result);
  }
  const [had, has] = [from.metadata.finalizers ?? [], to.metadata.finalizers ?? []];
  const kept = (pod.metadata.finalizers ?? []).filter((name) => has.includes(name) || !had.includes(name));
  pod.metadata.finalizers = [...new Set([...kept, ...has.filter((name) => !had.includes(name))])];
  const changed = to.spec.containers.filter(({ image }, index) => image !== from.spec.containers[index]?.image);
  changeImages(pod, changed);
}

export const standardInPlace: InPlaceUpdater = { obstacle, edit, waitingFor: imageAwaited, resizes: true };
