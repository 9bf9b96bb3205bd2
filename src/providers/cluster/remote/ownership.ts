/**
 * Which objects in the remote cluster are ours. The origin label only finds them: other controllers copy labels and
 * annotations to what they make, as from a Service to its EndpointSlices. Our mark names the object that bears it, so
 * a copy of the mark proves nothing.
 */

import { type KubeObject, type ObjectMeta, writersOf } from "../../../exports/kube.ts";
import { originLabel, prefix } from "../keys.ts";

const markAnnotation = `${prefix}mark`;

function markOf(origin: string, kind: string | undefined, { namespace, name }: ObjectMeta): string {
  return [origin, kind, namespace, name].filter(Boolean).join("/");
}

export function marked<M extends ObjectMeta>(origin: string, kind: string, metadata: M): M {
  return {
    ...metadata,
    labels: { ...metadata.labels, [originLabel]: origin },
    annotations: { ...metadata.annotations, [markAnnotation]: markOf(origin, kind, metadata) },
  };
}

/** What version 0.1 made has no mark, and the API server's record of who wrote the label stands for it. */
function wasLabelledByFarlet(metadata: ObjectMeta): boolean {
  return writersOf(metadata, "metadata", "labels", originLabel).some(({ manager }) => manager === "farlet");
}

/** `object` must be as the API server gave it, with its kind and its `managedFields`. */
export function isOurs(origin: string, { kind, metadata = {} }: KubeObject = {}): boolean {
  if (metadata.annotations?.[markAnnotation] === markOf(origin, kind, metadata)) return true;
  return metadata.labels?.[originLabel] === origin && wasLabelledByFarlet(metadata);
}
