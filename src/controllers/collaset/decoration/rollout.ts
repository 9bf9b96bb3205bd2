/** Which revision of each decoration every instance should have. A decoration's rollout spans the sets that it matches. */

import { type Pod, selects } from "../../../exports/kube.ts";
import { podDecorations } from "../api/decoration-kind.ts";
import { finalizer, label, type EntryData } from "../api/keys.ts";
import { idOf, isAvailable, isLive, isTerminating } from "../api/marks.ts";
import type { CollaSet, DecorationContent, PodDecoration, Revision, SetContent } from "../api/types.ts";
import { deletionRank, first, sortedBy } from "../plan/order.ts";
import { contextOf, podsOf, type View } from "../plan/view.ts";
import { contentOf, historyOf, isAbandoned, type History } from "../template/history.ts";
import { recipeOfEntry, recipeOfPod, undecorated, type DecorationRevisions, type Recipe } from "../template/recipe.ts";

/** A pod of a set, or an ID that is going to have one. */
export interface Instance {
  set: CollaSet;
  id: number;
  pod: Pod | undefined;
  entry: EntryData;
  own: Recipe;
  labels: Record<string, string>;
}

export interface Rollout {
  decoration: PodDecoration;
  history: History;
  matched: Instance[];
}

/** Selectors do not see what decorations add: a pod would match once it is made, and never while it is planned. */
function labelsOf(
  id: number,
  own: Recipe,
  pod: Pod | undefined,
  revisions: Map<string, Revision>,
): Record<string, string> {
  const content = <T>(name: string): Partial<T> => {
    const revision = revisions.get(name);
    return revision ? contentOf<T>(revision) : {};
  };
  const ofTemplate = content<SetContent>(own.revision).template?.metadata?.labels ?? {};
  if (!pod)
    return { ...ofTemplate, [label.control]: "true", [label.instanceId]: `${id}`, [label.revision]: own.revision };
  const added = [...own.decorations.values()]
    .flatMap((name) => content<DecorationContent>(name).template?.metadata ?? [])
    .flatMap((patch) => Object.keys(patch.labels ?? {}));
  const kept = Object.entries(pod.metadata.labels ?? {}).filter(
    ([key]) => !added.includes(key) && !key.startsWith(label.decorationPrefix),
  );
  return Object.fromEntries([...kept, ...Object.entries(ofTemplate).filter(([key]) => added.includes(key))]);
}

function instancesOf(view: View): Instance[] {
  const revisions = new Map(view.revisions.map((one) => [one.metadata.name, one]));
  return view.sets.flatMap((set) => {
    const pods = new Map(
      podsOf(view, set)
        .filter(isLive)
        .map((pod) => [idOf(pod), pod]),
    );
    const context = contextOf(view, set);
    return (context?.spec?.contexts ?? []).flatMap(({ id, data: entry = {} }) => {
      const pod = pods.get(id);
      if (entry.Owner !== set.metadata.name || (!pod && entry.ScaleIn !== undefined)) return [];
      const own = pod ? recipeOfPod(pod) : recipeOfEntry(entry);
      return { set, id, pod, entry, own, labels: labelsOf(id, own, pod, revisions) };
    });
  });
}

/** Those that may take the newest revision. An extra pod has no seat: it is built like one that has. */
function chosenOf({ decoration, history, matched }: Rollout): Set<Instance> {
  const { selector, partition = 0 } = decoration.spec?.updateStrategy?.rollingUpdate ?? {};
  if (selector) return new Set(matched.filter(({ labels }) => selects(selector, labels)));
  if (partition === 0) return new Set(matched);
  const [name, updated] = [decoration.metadata.name, history.updated.metadata.name];
  const seated = matched.filter(
    ({ entry }) => entry.ReplaceOriginPodID === undefined && entry.FarletSurge === undefined,
  );
  const order = sortedBy(seated, ({ set, id, pod, entry, own }) => [
    first(own.decorations.get(name) === updated),
    first(recipeOfEntry(entry).decorations.get(name) === updated),
    first(own.revision === set.status?.updatedRevision),
    -(history.revisions.get(own.decorations.get(name) ?? "")?.revision ?? 0),
    first(!pod || !isAvailable(pod)),
    ...deletionRank(pod),
    id,
  ]);
  return new Set(order.slice(0, Math.max(0, order.length - partition)));
}

interface Assignment {
  wanted: Map<string, string>;
  newest: Map<string, string>;
  /** What it has instead of the newest, if it is held back. */
  earlier: Map<string, string | undefined>;
  /** A decoration that matches it has no stored revision yet. */
  isPending: boolean;
}

export class Decorations {
  readonly rollouts: Rollout[];
  readonly instances: Instance[];
  readonly #assignments = new Map<string, Assignment>();

  constructor(view: View) {
    this.instances = view.decorations.length > 0 ? instancesOf(view) : [];
    this.rollouts = view.decorations.map((decoration) => {
      const { selector, template, weight } = decoration.spec ?? {};
      const content = { template, weight };
      const matched = isTerminating(decoration) ? [] : this.instances.filter(({ labels }) => selects(selector, labels));
      return { decoration, history: historyOf(podDecorations, decoration, content, view.revisions), matched };
    });
    for (const { set, id } of this.instances) {
      this.#assignments.set(keyOf(set, id), {
        wanted: new Map(),
        newest: new Map(),
        earlier: new Map(),
        isPending: false,
      });
    }
    for (const rollout of this.rollouts) this.#assign(rollout);
  }

  get areNone(): boolean {
    return this.rollouts.length === 0;
  }

  /** Undefined while it cannot be told. */
  revisionsFor(set: CollaSet, id: number): DecorationRevisions | undefined {
    if (this.areNone) return undecorated;
    const assignment = this.#assignments.get(keyOf(set, id));
    return assignment?.isPending ? undefined : assignment?.wanted;
  }

  /** As if no rollout held it back. */
  newestFor(set: CollaSet, id: number): DecorationRevisions {
    return this.#assignments.get(keyOf(set, id))?.newest ?? undecorated;
  }

  /** Keeps an instance from the newest revision of a decoration. */
  holdBack(set: CollaSet, id: number, name: string): void {
    const assignment = this.#assignments.get(keyOf(set, id));
    const earlier = assignment?.earlier.get(name);
    if (earlier) assignment?.wanted.set(name, earlier);
    else assignment?.wanted.delete(name);
  }

  #assign(rollout: Rollout): void {
    const { decoration, history } = rollout;
    const { name, finalizers } = decoration.metadata;
    const updated = history.updated.metadata.name;
    const chosen = chosenOf(rollout);
    for (const instance of rollout.matched) {
      const assignment = this.#assignments.get(keyOf(instance.set, instance.id));
      if (!assignment) continue;
      const kept = [instance.own.decorations.get(name), decoration.status?.currentRevision];
      const isDue = chosen.has(instance) || isAbandoned(history, kept[1], kept[0]);
      const wanted = isDue ? updated : kept.find((revision) => history.revisions.has(revision ?? ""));
      if (wanted) assignment.wanted.set(name, wanted);
      assignment.newest.set(name, updated);
      assignment.earlier.set(
        name,
        kept.find((revision) => revision !== updated && history.revisions.has(revision ?? "")),
      );
      assignment.isPending ||= history.write === "create" || !finalizers?.includes(finalizer.protected);
    }
  }
}

function keyOf({ metadata }: CollaSet, id: number): string {
  return `${metadata.name}/${id}`;
}
