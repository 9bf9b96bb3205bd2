/** From a recipe to a pod template, and from that to a pod. */

import {
  controllerReference,
  type ObjectMeta,
  type PersistentVolumeClaim,
  type Pod,
  type PodSpec,
  selects,
} from "../../../exports/kube.ts";
import { messageOf, type Writable, writableCopy } from "../../../exports/sdk.ts";
import { collaSets } from "../api/collaset-kind.ts";
import { annotation, label, serviceGate } from "../api/keys.ts";
import type { CollaSet, DecorationContent, Revision, SetContent } from "../api/types.ts";
import { decorate, overwritten } from "./decorate.ts";
import { contentOf } from "./history.ts";
import { formatDecorations, type Recipe } from "./recipe.ts";

/** A template with its decorations, and with nothing yet of one pod's identity. */
export interface Rendering {
  metadata: Pick<ObjectMeta, "labels" | "annotations" | "finalizers">;
  spec: PodSpec;
  volumeClaimTemplates: readonly PersistentVolumeClaim[];
}

/** Gives the reason if there can be none. */
export function render(recipe: Recipe, revisionNamed: (name: string) => Revision | undefined): Rendering | string {
  function content<T>(name: string): T {
    const revision = revisionNamed(name);
    if (!revision) throw new Error(name ? `the revision ${name} is unknown` : "the pod names no revision");
    return contentOf<T>(revision);
  }
  try {
    const { template, volumeClaimTemplates = [] } = content<SetContent>(recipe.revision);
    const { labels, annotations, finalizers } = writableCopy(template.metadata ?? {});
    const metadata = { labels, annotations, finalizers };
    const spec: Writable<PodSpec> = { containers: [], ...writableCopy(template.spec) };
    const decorations = [...recipe.decorations]
      .map(([name, revision]) => ({ name, ...content<DecorationContent>(revision) }))
      .sort((a, b) => (a.weight ?? 0) - (b.weight ?? 0) || (a.name < b.name ? -1 : 1));
    for (const decoration of decorations) decorate(metadata, spec, decoration);
    return { metadata, spec, volumeClaimTemplates };
  } catch (error) {
    return messageOf(error);
  }
}

/** A pod that the set does not select would be released and made again, for ever. */
export function isSelected({ spec }: CollaSet, { metadata }: Rendering): boolean {
  return selects(spec.selector, metadata.labels);
}

/** Changes `metadata` to say which recipe the pod has. */
export function stamp(metadata: Writable<ObjectMeta>, recipe: Recipe): void {
  metadata.labels = Object.fromEntries([
    ...Object.entries(metadata.labels ?? {}).filter(([key]) => !key.startsWith(label.decorationPrefix)),
    ...[...recipe.decorations].map(([name, revision]) => [label.decorationPrefix + name, revision] as const),
    [label.revision, recipe.revision],
    [label.control, "true"],
  ]);
  if (recipe.decorations.size > 0 || metadata.annotations?.[annotation.decorations] !== undefined) {
    metadata.annotations = { ...metadata.annotations, [annotation.decorations]: formatDecorations(recipe.decorations) };
  }
}

export interface Identity {
  id: number;
  name: string;
  hostname: string | undefined;
  labels: Record<string, string>;
  /** From the template's name to the claim's. */
  claims: Map<string, string>;
}

/** It still needs its `stamp`. */
export function podOf(set: CollaSet, { metadata, spec }: Rendering, identity: Identity): Writable<Pod> {
  const volumes = [...identity.claims].map(([name, claimName]) => ({ name, persistentVolumeClaim: { claimName } }));
  return writableCopy({
    metadata: {
      ...metadata,
      namespace: set.metadata.namespace ?? "",
      name: identity.name,
      generateName: identity.hostname ? undefined : `${set.metadata.name}-`,
      uid: "",
      labels: { ...metadata.labels, ...identity.labels, [label.instanceId]: `${identity.id}` },
      ownerReferences: [controllerReference(collaSets, set)],
    },
    spec: {
      ...spec,
      hostname: identity.hostname ?? spec.hostname,
      volumes: overwritten(spec.volumes, volumes, "name"),
      readinessGates: overwritten(spec.readinessGates, [{ conditionType: serviceGate }], "conditionType"),
    },
  });
}
