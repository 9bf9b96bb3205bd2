import { parseJson } from "../../data/parse-json.ts";
import type { Node } from "../../kube/api/types.ts";

export const managedAnnotation = "farlet.io/managed";

/** What farlet last put on a Node. Only these are taken off again when they are withdrawn; the rest is others'. */
export interface ManagedKeys {
  version: 1;
  labels: string[];
  annotations: string[];
  /** Each as `key:effect`. */
  taints: string[];
  conditions: string[];
  resources: string[];
}

/** An annotation that is missing or damaged claims nothing. */
export function readManagedKeys(node: Node | undefined): ManagedKeys {
  const stored = parseJson(node?.metadata?.annotations?.[managedAnnotation]) as
    | Record<string, unknown>
    | null
    | undefined;
  const list = (key: string): string[] => {
    const value = stored?.[key];
    return Array.isArray(value) ? value.map(String) : [];
  };
  return {
    version: 1,
    labels: list("labels"),
    annotations: list("annotations"),
    taints: list("taints"),
    conditions: list("conditions"),
    resources: list("resources"),
  };
}

/** `stored` without what was ours, then with what is ours now. */
export function mergeMap<T>(
  stored: Record<string, T> | undefined,
  before: readonly string[],
  ours: Record<string, T>,
): Record<string, T> {
  return { ...Object.fromEntries(Object.entries(stored ?? {}).filter(([key]) => !before.includes(key))), ...ours };
}

/** The same for a list whose items have keys. Items keep their places, so that nothing is rewritten for its order. */
export function mergeList<T>(
  stored: readonly T[] | undefined,
  before: readonly string[],
  ours: readonly T[],
  keyOf: (item: T) => string,
): T[] {
  const merged = new Map((stored ?? []).map((item) => [keyOf(item), item]));
  const wanted = new Set(ours.map(keyOf));
  for (const key of before) if (!wanted.has(key)) merged.delete(key);
  for (const item of ours) merged.set(keyOf(item), item);
  return [...merged.values()];
}
