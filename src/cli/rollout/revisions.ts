/** `farlet rollout history` and `undo`. */

import { stringify } from "yaml";
import { collaSets } from "../../controllers/collaset/api/collaset-kind.ts";
import { annotation, label } from "../../controllers/collaset/api/keys.ts";
import { isLive, labelOf } from "../../controllers/collaset/api/marks.ts";
import type { CollaSet, Revision, SetContent } from "../../controllers/collaset/api/types.ts";
import { contentOf, historyOfSet, revisionsOf } from "../../controllers/collaset/template/history.ts";
import { isControlledBy } from "../../kube/api/owners.ts";
import { controllerRevisions, pods } from "../../kube/api/resources.ts";
import type { KubeClient } from "../../kube/client/client.ts";
import { table } from "../table.ts";

/** Oldest first. `present` is the name for the set's spec, which the controller may not have stored yet. */
async function revisionsFor(
  client: KubeClient,
  set: CollaSet,
  signal: AbortSignal,
): Promise<{ all: Revision[]; present: string }> {
  const { items } = await client.list(controllerRevisions, { namespace: set.metadata.namespace, signal });
  return {
    all: revisionsOf(set, items as Revision[]),
    present: historyOfSet(set, items as Revision[]).updated.metadata.name,
  };
}

function numbered(all: Revision[], number: number): Revision {
  const found = all.find(({ revision }) => revision === number);
  if (!found)
    throw new Error(
      `there is no revision ${number}; there are: ${all.map(({ revision }) => revision).join(", ") || "none"}`,
    );
  return found;
}

function templatesOf(revision: Revision): SetContent {
  const { template, volumeClaimTemplates } = contentOf<SetContent>(revision);
  return { template: { metadata: template.metadata, spec: template.spec }, volumeClaimTemplates };
}

export async function history(
  client: KubeClient,
  set: CollaSet,
  number: number | undefined,
  signal: AbortSignal,
): Promise<string> {
  const { all, present } = await revisionsFor(client, set, signal);
  if (number) return stringify(templatesOf(numbered(all, number)), { version: "1.1" });
  const { items } = await client.list(pods, {
    namespace: set.metadata.namespace,
    labelSelector: `${label.control}=true`,
    signal,
  });
  const inUse = items
    .filter((pod) => isControlledBy(pod, set) && isLive(pod))
    .map((pod) => labelOf(pod, label.revision));
  const rows = all.map((one) => [
    `${one.revision}${one.metadata.name === present ? " *" : ""}`,
    one.metadata.name,
    inUse.filter((name) => name === one.metadata.name).length,
    templatesOf(one)
      .template.spec?.containers?.map(({ image }) => image)
      .join(",") ?? "",
    one.metadata.annotations?.[annotation.changeCause] ?? "<none>",
  ]);
  return table([["REVISION", "NAME", "PODS", "IMAGES", "CHANGE-CAUSE"], ...rows]);
}

export async function undo(
  client: KubeClient,
  set: CollaSet,
  number: number | undefined,
  signal: AbortSignal,
): Promise<string> {
  const { name, uid, generation, annotations } = set.metadata;
  const { all, present } = await revisionsFor(client, set, signal);
  const target = number ? numbered(all, number) : all.findLast(({ metadata }) => metadata.name !== present);
  if (!target) throw new Error(`collaset/${name} has no earlier revision`);
  if (target.metadata.name === present) return `collaset/${name} is already at revision ${target.revision}\n`;
  const { template, volumeClaimTemplates } = templatesOf(target);
  const cause = target.metadata.annotations?.[annotation.changeCause];
  const patch = [
    // Its status changes all the time, so the spec's generation is what must be the same.
    { op: "test", path: "/metadata/uid", value: uid },
    { op: "test", path: "/metadata/generation", value: generation },
    { op: "add", path: "/spec/template", value: template },
    { op: "add", path: "/metadata/annotations", value: { ...annotations, [annotation.changeCause]: cause } },
    ...(volumeClaimTemplates ? [{ op: "add", path: "/spec/volumeClaimTemplates", value: volumeClaimTemplates }] : []),
    ...(!volumeClaimTemplates && set.spec.volumeClaimTemplates
      ? [{ op: "remove", path: "/spec/volumeClaimTemplates" }]
      : []),
  ];
  await client.patch(collaSets, set.metadata, patch, { type: "json", signal });
  return `collaset/${name} rolled back to revision ${target.revision}${set.spec.paused ? ", and is paused" : ""}\n`;
}
