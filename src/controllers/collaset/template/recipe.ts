/** A recipe names all that a pod is built from. It is recorded on the pod, and in its ID's entry. */

import { z } from "zod";
import type { Pod } from "../../../exports/kube.ts";
import { obtain, parseJson } from "../../../exports/sdk.ts";
import { label, type EntryData } from "../api/keys.ts";
import { labelOf } from "../api/marks.ts";

/** From a decoration's name to that of its revision. */
export type DecorationRevisions = ReadonlyMap<string, string>;

export interface Recipe {
  /** Empty if unknown. */
  readonly revision: string;
  readonly decorations: DecorationRevisions;
  /** Equal for equal recipes. */
  readonly key: string;
}

export const undecorated: DecorationRevisions = new Map();

export function formatDecorations(decorations: DecorationRevisions): string {
  const sorted = [...decorations].sort(([a], [b]) => (a < b ? -1 : 1));
  return JSON.stringify(sorted.map(([name, revision]) => ({ name, revision })));
}

export function recipe(revision: string, decorations: DecorationRevisions): Recipe {
  return { revision, decorations, key: decorations.size > 0 ? revision + formatDecorations(decorations) : revision };
}

const ofPods = new WeakMap<Pod, Recipe>();

/** For a pod as it is stored, which never changes. */
export function recipeOfPod(pod: Pod): Recipe {
  return obtain(ofPods, pod, () => {
    const decorations = Object.entries(pod.metadata.labels ?? {})
      .filter(([key]) => key.startsWith(label.decorationPrefix))
      .map(([key, revision]) => [key.slice(label.decorationPrefix.length), revision] as const);
    return recipe(labelOf(pod, label.revision) ?? "", new Map(decorations));
  });
}

const decorationList = z.array(z.object({ name: z.string(), revision: z.string() }));

export function recipeOfEntry({ Revision = "", PodDecorationRevisions }: EntryData): Recipe {
  const list = decorationList.safeParse(parseJson(PodDecorationRevisions)).data;
  return recipe(Revision, list ? new Map(list.map(({ name, revision }) => [name, revision])) : undecorated);
}

export function recordRecipe(data: EntryData, { key, revision, decorations }: Recipe): void {
  if (recipeOfEntry(data).key === key) return;
  data.Revision = revision;
  data.PodDecorationRevisions = formatDecorations(decorations);
}
