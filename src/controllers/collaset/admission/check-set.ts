/** Refuses a set, or an edit of one, that the controller could only report in a condition. */

import { z } from "zod";
import { sameJson, selects } from "../../../exports/kube.ts";
import type { AdmissionRequest, AdmissionVerdict, ControllerWebhook } from "../../../exports/sdk.ts";
import { collaSets } from "../api/collaset-kind.ts";
import { label } from "../api/keys.ts";
import { isReady, isTerminating } from "../api/marks.ts";
import type { CollaSet } from "../api/types.ts";
import type { Answer } from "../plan/plan.ts";
import { type Kind, kinds, type View } from "../plan/view.ts";
import { creationVerdict, sourcesOf } from "../set/create.ts";
import { assembleSlots } from "../set/ids.ts";
import { remakeAdvice, remedyFor } from "../set/remedy.ts";
import { SetPass } from "../set/set-pass.ts";
import { isReplica } from "../set/slot.ts";
import { type Caller, resourceOf, tryOut } from "../sync/send.ts";
import { recipe, recipeOfPod } from "../template/recipe.ts";
import type { Updaters } from "../update/in-place-updater.ts";

/** What is less than this is left to the API server, whose own validation comes later and says more. */
const plausible = z.object({
  metadata: z.object({}),
  spec: z.object({
    selector: z.object({}),
    template: z.object({ metadata: z.object({ labels: z.record(z.string(), z.string()) }) }),
  }),
});
const strictly = z.object({ fieldValidation: z.literal("Strict") });

const consulted: Kind[] = ["sets", "contexts", "decorations", "revisions", "pods", "claims", "storageClasses"];

/** Read anew, since the controller and its watches may be in another replica. */
async function readView({ client, signal }: Caller, namespace: string): Promise<View> {
  const lists = (Object.keys(kinds) as Kind[]).map(async (kind) => {
    if (!consulted.includes(kind)) return [kind, []];
    const labelSelector = kind === "pods" || kind === "claims" ? `${label.control}=true` : undefined;
    const options = { namespace: kinds[kind].namespaced ? namespace : undefined, labelSelector, signal };
    return [kind, (await client.list(resourceOf({ kind }), options)).items];
  });
  return { ...Object.fromEntries(await Promise.all(lists)), isOwnNode: () => false, replyTo: () => undefined } as View;
}

interface Findings {
  faults: string[];
  unknownFields: string[];
  /** What may pass, such as the lack of a ServiceAccount that the same `kubectl apply` is about to make. */
  doubts: string[];
}

/** Of the running pods, whatever `partition` and `paused` spare them for now. */
function updateFaults(pass: SetPass): string[] {
  assembleSlots(pass);
  return [...pass.slots.values()].filter(isReplica).flatMap((slot) => {
    const own = slot.pod && recipeOfPod(slot.pod.stored);
    if (!slot.pod || !own || own.revision === pass.updated) return [];
    const remedy = remedyFor(pass, slot, slot.pod, recipe(pass.updated, own.decorations));
    if (typeof remedy !== "string") return [];
    if (!remedy.endsWith(remakeAdvice)) return remedy;
    // A pod that does not run cannot be resized yet, which is no fault of the edit.
    return isReady(slot.pod.stored) ? remedy.replace(remakeAdvice, "To allow new pods, change podUpgradePolicy") : [];
  });
}

async function examine(caller: Caller, seen: View, set: CollaSet, updaters: Updaters): Promise<Findings> {
  const view = { ...seen, sets: [...seen.sets.filter(({ metadata }) => metadata.name !== set.metadata.name), set] };
  const pass = new SetPass(view, set, { now: Date.now(), verdicts: new Map(), updaters });
  // A template may rely on a decoration, as for a volume.
  const decorations = view.decorations.flatMap((one): [string, string][] =>
    !isTerminating(one) &&
    one.status?.updatedRevision &&
    selects(one.spec?.selector, set.spec.template.metadata?.labels)
      ? [[one.metadata.name, one.status.updatedRevision]]
      : [],
  );
  const wanted = recipe(pass.updated, new Map(decorations));
  creationVerdict(pass, wanted, "Update");
  const writes = pass.plan.trials.flatMap((trial) => trial.writes);
  const answers = await Promise.all(writes.map((write) => tryOut(caller, write)));
  const refusals = (some: Answer[]): string[] =>
    some.flatMap(({ refusal }) => (refusal ? `the API server refuses ${sourcesOf(wanted)}: ${refusal}` : []));
  const invalid = refusals(answers.filter(({ isInvalid }) => isInvalid));
  return {
    faults: [...invalid, ...new Set(writes.length > 0 ? updateFaults(pass) : [])],
    unknownFields: answers
      .flatMap(({ unknownFields = [] }) => unknownFields)
      .map((path) => `the API server does not know ${path} in ${sourcesOf(wanted)}`),
    doubts: refusals(answers.filter(({ isInvalid }) => !isInvalid)),
  };
}

function updatePartOf({ spec }: CollaSet): unknown[] {
  const { podUpgradePolicy, claimUpgradePolicy } = spec.updateStrategy ?? {};
  return [spec.template, spec.volumeClaimTemplates, podUpgradePolicy, claimUpgradePolicy];
}

async function check(caller: Caller, request: AdmissionRequest, updaters: Updaters): Promise<AdmissionVerdict> {
  const { namespace, object, oldObject, options } = request;
  if (!plausible.safeParse(object).success) return {};
  const [given, old] = [object as CollaSet, (oldObject ?? undefined) as CollaSet | undefined];
  if (old && (isTerminating(old) || sameJson(updatePartOf(old), updatePartOf(given)))) return {};
  // A new set has no UID yet, and perhaps no name.
  const name = given.metadata.name || `${given.metadata.generateName}x`;
  const metadata = { ...given.metadata, namespace, name, uid: old?.metadata.uid ?? "new" };
  const view = await readView(caller, namespace);
  const found = await examine(caller, view, { ...given, metadata, status: old?.status }, updaters);
  const isStrict = strictly.safeParse(options).success;
  const faultsOf = ({ faults, unknownFields }: Findings): string[] => [...faults, ...(isStrict ? unknownFields : [])];
  // What was wrong before holds up no edit, which may be a step towards the cure.
  const known = old && faultsOf(found).length > 0 ? faultsOf(await examine(caller, view, old, updaters)) : [];
  const added = faultsOf(found).filter((fault) => !known.includes(fault));
  // With 422, kubectl would show only the causes of the status, and not its message.
  if (added.length > 0) return { refusal: { code: 400, reason: "BadRequest", message: added.slice(0, 5).join("; ") } };
  return { warnings: [...found.faults, ...found.unknownFields, ...found.doubts].slice(0, 5) };
}

export function setWebhook(updaters: Updaters): ControllerWebhook {
  return {
    name: "collaset-check",
    resource: collaSets,
    operations: ["CREATE", "UPDATE"],
    matchConditions: { "new-spec": "oldObject == null || object.spec != oldObject.spec" },
    review: (request, client, signal) => check({ client, signal }, request, updaters),
  };
}
