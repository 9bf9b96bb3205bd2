/** Changes a running pod's CPU and memory. Whether its node can is found by asking. */

import { z } from "zod";
import { type Container, type Pod, podCondition } from "../../../exports/kube.ts";
import { parseJson } from "../../../exports/sdk.ts";
import { annotation } from "../api/keys.ts";
import { canonicalAmount, canonicalText } from "../template/canonical.ts";
import type { Rendering } from "../template/render.ts";
import type { PodChange } from "./in-place-updater.ts";

type Resources = NonNullable<Container["resources"]>;

const parts = ["requests", "limits"] as const;
const resizable = ["cpu", "memory"];

/** A request defaults to its limit. */
function effective({ resources }: Container): Resources {
  return { ...resources, requests: { ...resources?.limits, ...resources?.requests } };
}

function withSizeOf(resources: Resources | undefined, wanted: Container): Resources {
  const result = { ...resources };
  for (const part of parts) {
    const amounts = Object.entries(effective(wanted)[part] ?? {}).filter(([name]) => resizable.includes(name));
    if (amounts.length > 0) result[part] = { ...result[part], ...Object.fromEntries(amounts) };
  }
  return result;
}

function hasSizeOf(resources: Resources | undefined, wanted: Container): boolean {
  const sized = withSizeOf(resources, wanted);
  return parts.every((part) =>
    resizable.every((name) => canonicalAmount(sized[part]?.[name]) === canonicalAmount(resources?.[part]?.[name])),
  );
}

/** An amount cannot be taken away, so one that is added could not be rolled back. */
export function isResizable(before: Container, after: Container): boolean {
  const reaches = (a: Container, b: Container): boolean =>
    canonicalText(withSizeOf(effective(a), b)) === canonicalText(effective(b));
  return reaches(before, after) && reaches(after, before);
}

/** The names of the containers whose size differs. */
export function resizedIn({ from, to }: PodChange): string[] {
  return to.spec.containers
    .filter((after) => from.spec.containers.some((one) => one.name === after.name && !hasSizeOf(effective(one), after)))
    .map(({ name }) => name);
}

const schema = z.object({
  version: z.literal(1),
  /** Whose size may differ from that of the pod's revision. */
  containers: z.array(z.string()),
  /** The recipe whose size the node would not give, and its reason. */
  refused: z.object({ recipe: z.string(), message: z.string() }).optional(),
});

export type ResizeRecord = z.infer<typeof schema>;

export function resizeRecordOf({ metadata }: Pod): ResizeRecord {
  return schema.safeParse(parseJson(metadata.annotations?.[annotation.resize])).data ?? { version: 1, containers: [] };
}

/** The pod for its `resize` subresource, or undefined if its spec has that size. */
export function resizedPod(pod: Pod, names: readonly string[], to: Rendering): Pod | undefined {
  const containers = pod.spec.containers.map((container) => {
    const wanted = to.spec.containers.find(({ name }) => name === container.name && names.includes(name));
    const isRight = !wanted || hasSizeOf(container.resources, wanted);
    return isRight ? container : { ...container, resources: withSizeOf(container.resources, wanted) };
  });
  const isChanged = containers.some((container, index) => container !== pod.spec.containers[index]);
  return isChanged ? { ...pod, spec: { ...pod.spec, containers } } : undefined;
}

/** A container that does not run tells nothing of its size: a job in a queue keeps the one that it asked for. */
export function reportsSize({ status }: Pod, names: readonly string[]): boolean {
  return names.every((name) => status?.containerStatuses?.find((one) => one.name === name)?.resources);
}

export function hasSizeOfSpec({ spec, status }: Pod, names: readonly string[]): boolean {
  return spec.containers
    .filter(({ name }) => names.includes(name))
    .every((one) => hasSizeOf(status?.containerStatuses?.find(({ name }) => name === one.name)?.resources, one));
}

/** What the node says of the resize that was last asked for. */
export function resizeAnswer(pod: Pod): { isInfeasible: boolean; message: string } | undefined {
  const condition = podCondition(pod, "PodResizePending");
  if (!condition || (condition.observedGeneration ?? Infinity) < (pod.metadata.generation ?? 0)) return undefined;
  return { isInfeasible: condition.reason === "Infeasible", message: condition.message ?? condition.reason ?? "" };
}
