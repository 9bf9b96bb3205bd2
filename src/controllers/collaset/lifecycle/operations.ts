/** The labels of the operations lifecycle, and the part that an operating controller plays. */

import type { Pod } from "../../../exports/kube.ts";
import { label } from "../api/keys.ts";
import { labelOf } from "../api/marks.ts";
import type { PodDraft } from "../plan/draft.ts";

const domain = ".podopslifecycle.kusionstack.io/";
const permission = `operation-permission${domain}`;

export const returnSteps = ["operated", "done-operation-type", "post-check", "post-checked", "completing"] as const;
const leaveSteps = ["operating", "operation-type", "pre-check", "pre-checked", "preparing", "operate"] as const;
const steps = [...leaveSteps, ...returnSteps, "undo-operation-type"] as const;

export type Step = (typeof steps)[number];

/** The set's updates and scale-ins share one ID. */
export const setOperation = "collaset";
export const deleteOperation = "pod-delete";

/** In nanoseconds, which are too many for a number. */
export function labelTime(ms: number): string {
  return `${Math.floor(ms)}000000`;
}

export function stepOf(pod: Pod, id: string, step: Step): string | undefined {
  return labelOf(pod, step + domain + id);
}

export function timeOfStep(pod: Pod, id: string, step: Step): number | undefined {
  const value = stepOf(pod, id, step);
  return value === undefined ? undefined : Number(value.slice(0, -6)) || 0;
}

/** The labels of a pod that an update has just made, and that may not serve yet. */
export function awaitingPostCheck(now: number): Record<string, string> {
  const key = (step: Step): string => step + domain + setOperation;
  const time = labelTime(now);
  return { [key("operated")]: time, [key("done-operation-type")]: "update", [key("post-check")]: time };
}

export function operationIds({ metadata }: Pod): string[] {
  const ids = new Set<string>();
  for (const key in metadata.labels) {
    const at = key.indexOf(domain);
    if (at > 0 && steps.includes(key.slice(0, at) as Step)) ids.add(key.slice(at + domain.length));
  }
  return [...ids];
}

/** One operation on one pod. Its ID belongs to the controller that began it. */
export class Operation {
  readonly id: string;
  readonly #pod: PodDraft;

  constructor(pod: PodDraft, id: string) {
    [this.#pod, this.id] = [pod, id];
  }

  /** Undefined unless its controller still has something to do. */
  get type(): string | undefined {
    return this.has("operating") ? (stepOf(this.#pod.value, this.id, "operation-type") ?? "") : undefined;
  }

  get isPermitted(): boolean {
    return this.has("pre-checked") || this.has("preparing") || this.has("operate");
  }

  has(step: Step): boolean {
    return stepOf(this.#pod.value, this.id, step) !== undefined;
  }

  timeOf(step: Step): number | undefined {
    return timeOfStep(this.#pod.value, this.id, step);
  }

  /** Keeps the time of a step that it has already. */
  reach(step: Step, now: number): void {
    if (!this.has(step)) this.#set(step, labelTime(now));
  }

  drop(...dropped: readonly Step[]): void {
    for (const step of dropped) this.#set(step, undefined);
  }

  /** An operation of another type keeps how far it has come, so that the pod does not return to service between. */
  begin(type: string, endsInDeletion: boolean, now: number): void {
    if (this.type !== type && this.has("operate")) this.#set("operate", labelTime(now));
    this.reach("operating", now);
    this.#set("operation-type", type);
    const since = labelOf(this.#pod.value, label.preparingToDelete) ?? labelTime(now);
    if (endsInDeletion) this.#pod.setLabel(label.preparingToDelete, since);
  }

  finish(): void {
    this.drop("operating");
  }

  /** Turns a finished operation towards service. */
  turn(now: number): void {
    this.#set("done-operation-type", stepOf(this.#pod.value, this.id, "operation-type"));
    this.drop(...leaveSteps);
    this.reach("operated", now);
  }

  clear(): void {
    this.drop(...steps);
  }

  #set(step: Step, value: string | undefined): void {
    this.#pod.setLabel(step + domain + this.id, value);
  }
}

export function setOperationOf(pod: Pod): string | undefined {
  return stepOf(pod, setOperation, "operating") === undefined ? undefined : stepOf(pod, setOperation, "operation-type");
}

/** A pod has a label for each type of operation that has passed its checks, and for no other. */
export function syncPermissions(pod: PodDraft, now: number): void {
  const permitted = operationIds(pod.value).filter((id) => new Operation(pod, id).isPermitted);
  const keys = permitted
    .flatMap((id) => stepOf(pod.value, id, "operation-type") || [])
    .map((type) => permission + type);
  for (const key of Object.keys(pod.value.metadata.labels ?? {})) {
    if (key.startsWith(permission) && !keys.includes(key)) pod.setLabel(key, undefined);
  }
  for (const key of keys) pod.setLabel(key, labelOf(pod.value, key) ?? labelTime(now));
}
