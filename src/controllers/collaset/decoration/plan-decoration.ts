/** A decoration's own object: its finalizer, its revisions and its status. The sets' plans inject it. */

import { finalizer } from "../api/keys.ts";
import { isAvailable, isReady, isTerminating } from "../api/marks.ts";
import type { DecorationDetail, PodDecoration } from "../api/types.ts";
import { Draft } from "../plan/draft.ts";
import { statusUpdate, type Task, taskOf } from "../plan/plan.ts";
import { surplusRevisions } from "../template/history.ts";
import { recipeOfEntry } from "../template/recipe.ts";
import type { Instance, Rollout } from "./rollout.ts";

function statusOf({ decoration, history, matched }: Rollout): PodDecoration["status"] {
  const { metadata, spec, status } = decoration;
  const updatedRevision = history.updated.metadata.name;
  const running = matched
    .flatMap(({ set, pod, own }) => (pod ? { set, pod, revision: own.decorations.get(metadata.name) } : []))
    .sort((a, b) => (a.pod.metadata.name < b.pod.metadata.name ? -1 : 1));
  const updated = running.filter(({ revision }) => revision === updatedRevision);
  const details = [...new Set(running.map(({ set }) => set))].map((set): DecorationDetail => {
    const pods = running
      .filter((one) => one.set === set)
      .map(({ pod, revision }) => ({ name: pod.metadata.name, revision, escaped: revision ? undefined : true }));
    return {
      collaSet: set.metadata.name,
      affectedReplicas: pods.length,
      pods: spec?.disablePodDetail ? undefined : pods,
    };
  });
  return {
    observedGeneration: metadata.generation,
    currentRevision: updated.length === matched.length ? updatedRevision : status?.currentRevision,
    updatedRevision,
    collisionCount: history.collisionCount,
    matchedPods: running.length,
    injectedPods: running.filter(({ revision }) => revision).length,
    updatedPods: updated.length,
    updatedReadyPods: updated.filter(({ pod }) => isReady(pod)).length,
    updatedAvailablePods: updated.filter(({ pod }) => isAvailable(pod)).length,
    details,
  };
}

export function planDecoration(rollout: Rollout, instances: readonly Instance[]): Task[] {
  const { decoration, history } = rollout;
  const { name } = decoration.metadata;
  const injected = instances.flatMap(({ pod, own }) => (pod && own.decorations.get(name)) ?? []);
  const draft = new Draft("decorations", decoration);
  if (!isTerminating(decoration) || injected.length === 0)
    draft.setFinalizer(finalizer.protected, !isTerminating(decoration));
  if (draft.isChanged || isTerminating(decoration)) return draft.tasks();
  if (history.write) return [taskOf({ verb: history.write, kind: "revisions", object: history.updated })];

  const used = [...injected, ...instances.map(({ entry }) => recipeOfEntry(entry).decorations.get(name))];
  const tasks = surplusRevisions(decoration, history, used).map((object) =>
    taskOf({ verb: "delete", kind: "revisions", object }),
  );
  const write = statusUpdate("decorations", decoration, statusOf(rollout));
  return write ? [...tasks, taskOf(write)] : tasks;
}
