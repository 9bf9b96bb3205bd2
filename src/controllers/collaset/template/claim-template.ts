/** How a claim relates to a claim template. Content decides, so a hash that another made costs no data. */

import { controllerReference, type PersistentVolumeClaim, type Pod } from "../../../exports/kube.ts";
import { obtain, shortHash } from "../../../exports/sdk.ts";
import { collaSets } from "../api/collaset-kind.ts";
import { annotation, label } from "../api/keys.ts";
import { labelOf } from "../api/marks.ts";
import type { Claim, CollaSet } from "../api/types.ts";
import { canonical, canonicalAmount, canonicalText } from "./canonical.ts";

export type ClaimTemplate = PersistentVolumeClaim;

export function nameOf({ metadata }: ClaimTemplate): string {
  return metadata?.name ?? "";
}

/** Older claims have the template's name only within their own. */
export function templateNameOf(claim: Claim, set: CollaSet): string {
  const stem = claim.metadata.generateName ?? claim.metadata.name.replace(/[^-]*$/, "");
  return labelOf(claim, label.claimTemplate) ?? stem.slice(set.metadata.name.length + 1, -1);
}

export function storageOf({ spec }: PersistentVolumeClaim): bigint {
  const amount = canonicalAmount(spec?.resources?.requests?.["storage"]);
  return typeof amount === "string" && /^\d+$/.test(amount) ? BigInt(amount) : 0n;
}

function withoutSize({ spec }: PersistentVolumeClaim): object {
  return { ...spec, resources: undefined };
}

const hashes = new WeakMap<ClaimTemplate, string>();

/** Of all that a claim cannot change once it is made. */
export function hashOf(template: ClaimTemplate): string {
  return obtain(hashes, template, () => shortHash(canonicalText(withoutSize(template)), 10));
}

/** The API server adds to a claim, such as its volume and the default class. */
function isWithin(part: unknown, whole: unknown): boolean {
  if (typeof part !== "object" || part === null || Array.isArray(part))
    return canonicalText(part) === canonicalText(whole);
  return Object.entries(part).every(([key, value]) =>
    isWithin(value, (whole as Record<string, unknown> | null)?.[key]),
  );
}

/** Whether the claim is of the kind that the template makes, whatever its size. */
export function isMadeFrom(claim: Claim, template: ClaimTemplate): boolean {
  const recorded = [labelOf(claim, label.claimHash), claim.metadata.annotations?.[annotation.claimTemplate]];
  return recorded.includes(hashOf(template)) || isWithin(canonical(withoutSize(template)), canonical(claim.spec));
}

/** Those that keep the claim from being of the template's kind. */
export function differingFields(claim: Claim, template: ClaimTemplate): string[] {
  const own = canonical(claim.spec) as Record<string, unknown> | undefined;
  return Object.entries(canonical(withoutSize(template)) as object).flatMap(([key, value]) =>
    isWithin(value, own?.[key]) ? [] : key,
  );
}

export function claimOf(set: CollaSet, template: ClaimTemplate, id: number, suffix: string): Claim {
  const stem = `${set.metadata.name.slice(0, 180).replace(/\.$/, "")}-${nameOf(template)}-`;
  return {
    metadata: {
      namespace: set.metadata.namespace,
      // A claim of an earlier template may have been made with the same suffix.
      name: stem + shortHash(`${suffix} ${hashOf(template)} ${storageOf(template)}`),
      uid: "",
      annotations: template.metadata?.annotations,
      finalizers: template.metadata?.finalizers,
      labels: {
        ...template.metadata?.labels,
        ...set.spec.selector.matchLabels,
        [label.control]: "true",
        [label.instanceId]: `${id}`,
        [label.claimHash]: hashOf(template),
        [label.claimTemplate]: nameOf(template),
      },
      ownerReferences: [controllerReference(collaSets, set)],
    },
    spec: template.spec,
  };
}

export function claimNamesOf({ spec }: Partial<Pick<Pod, "spec">>): string[] {
  return (spec?.volumes ?? []).flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []);
}
