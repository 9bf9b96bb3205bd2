/** The ControllerRevisions of a set or a decoration. They are matched by content, whoever named them. */

import { controllerOf, controllerReference, isControlledBy, type Resource } from "../../../exports/kube.ts";
import { obtain, shortHash } from "../../../exports/sdk.ts";
import { collaSets } from "../api/collaset-kind.ts";
import { annotation } from "../api/keys.ts";
import { isTerminating } from "../api/marks.ts";
import type { CollaSet, Revision, RevisionStatus, SetContent, Stored } from "../api/types.ts";
import { canonicalText } from "./canonical.ts";

export interface Owner extends Stored {
  spec?: { historyLimit?: number; selector?: { matchLabels?: Record<string, string> } };
  status?: RevisionStatus;
}

export interface History {
  /** Oldest first. It includes `updated`. */
  revisions: Map<string, Revision>;
  /** Of the present spec, as it should be stored. */
  updated: Revision;
  /** What `updated` still needs. */
  write: "create" | "update" | undefined;
  collisionCount: number;
}

export function contentOf<T>(revision: Revision): T {
  return ((revision.data as { spec?: T } | undefined)?.spec ?? {}) as T;
}

const fingerprints = new WeakMap<Revision, string>();

function fingerprintOf(revision: Revision): string {
  return obtain(fingerprints, revision, () => canonicalText(contentOf(revision)));
}

export function revisionsOf(owner: Stored, all: readonly Revision[]): Revision[] {
  return all.filter((one) => isControlledBy(one, owner) && !isTerminating(one)).sort((a, b) => a.revision - b.revision);
}

export function historyOf(
  resource: Resource<unknown>,
  owner: Owner,
  content: { template?: object },
  all: readonly Revision[],
): History {
  const { name: ownerName, namespace, annotations } = owner.metadata;
  const spec = { ...content, template: { ...content.template, $patch: "replace" } };
  const fingerprint = canonicalText(spec);
  const own = revisionsOf(owner, all);
  const newest = own.at(-1);
  const equal = own.filter((one) => fingerprintOf(one) === fingerprint);
  let found = equal.find(({ metadata }) => metadata.name === owner.status?.updatedRevision) ?? equal.at(-1);
  let collisionCount = owner.status?.collisionCount ?? 0;
  let name = found?.metadata.name ?? "";
  while (!found) {
    // The name is also a label's value.
    name = `${ownerName.slice(0, 52).replace(/[.-]+$/, "")}-${shortHash(`${ownerName} ${fingerprint} ${collisionCount}`, 10)}`;
    const taken = all.find(({ metadata }) => metadata.name === name);
    if (!taken) break;
    if (!controllerOf(taken) && !isTerminating(taken) && fingerprintOf(taken) === fingerprint) found = taken;
    else collisionCount++;
  }
  const revisions = new Map(own.map((one) => [one.metadata.name, one]));
  if (found && found === newest) return { revisions, updated: found, write: undefined, collisionCount };

  const cause = annotations?.[annotation.changeCause];
  const labels = { ...owner.spec?.selector?.matchLabels, "controller.kubernetes.io/hash": name.slice(-10) };
  const base = found ?? { metadata: { namespace, name, uid: "", labels }, data: { spec } };
  const updated: Revision = {
    ...base,
    metadata: {
      ...base.metadata,
      ownerReferences: [controllerReference(resource, owner)],
      annotations: {
        ...found?.metadata.annotations,
        ...(cause !== undefined && { [annotation.changeCause]: cause }),
        ...(found && newest && { [annotation.formerRevision]: `${found.revision}` }),
      },
    },
    revision: (newest?.revision ?? 0) + 1,
  };
  revisions.delete(name);
  return { revisions: revisions.set(name, updated), updated, write: found ? "update" : "create", collisionCount };
}

export function historyOfSet(set: CollaSet, all: readonly Revision[]): History {
  const { template, volumeClaimTemplates } = set.spec;
  const content: SetContent = { template, volumeClaimTemplates };
  return historyOf(collaSets, set, content, all);
}

/**
 * Whether putting an earlier template back gave up this revision before it had reached all pods. No partition holds
 * a pod on such a one.
 */
export function isAbandoned({ revisions, updated }: History, current: string | undefined, name = ""): boolean {
  const former = updated.metadata.annotations?.[annotation.formerRevision];
  const revision = revisions.get(name);
  if (former === undefined || !revision || revision === updated || name === current) return false;
  return updated.metadata.name === current || revision.revision > Number(former);
}

/** The oldest of those that nothing uses, beyond the owner's limit. */
export function surplusRevisions(owner: Owner, history: History, used: Iterable<string | undefined>): Revision[] {
  const kept = new Set([...used, history.updated.metadata.name, owner.status?.currentRevision]);
  const unused = [...history.revisions.values()].filter(({ metadata }) => !kept.has(metadata.name));
  return unused.slice(0, Math.max(0, unused.length - (owner.spec?.historyLimit ?? 20)));
}
