/** The steps of a plan change drafts, so that each object gets one write for all of them. */

import {
  closedGates,
  type EventInput,
  type OwnerReference,
  type Pod,
  type PodCondition,
  podCondition,
  sameMap,
  timestamp,
} from "../../../exports/kube.ts";
import { type Writable } from "../../../exports/sdk.ts";
import { serviceGate } from "../api/keys.ts";
import type { Stored } from "../api/types.ts";
import { taskOf, type Phase, type Task, type Write } from "./plan.ts";
import type { Kind } from "./view.ts";

export class Draft<T extends Stored> {
  readonly stored: T;
  isDeleted = false;
  phase: Phase = "Update";
  event: EventInput | undefined;
  readonly #kind: Kind;
  #copy: T | undefined;
  /** Until then the copy has only labels and annotations of its own. */
  protected isEdited = false;

  constructor(kind: Kind, stored: T) {
    [this.#kind, this.stored] = [kind, stored];
  }

  get name(): string {
    return this.stored.metadata.name;
  }

  get value(): T {
    return this.#copy ?? this.stored;
  }

  get isChanged(): boolean {
    if (!this.#copy) return false;
    if (this.isEdited) return JSON.stringify(this.#copy) !== JSON.stringify(this.stored);
    const [{ metadata: now }, { metadata: before }] = [this.#copy, this.stored];
    return !sameMap(now.labels, before.labels) || !sameMap(now.annotations, before.annotations);
  }

  edit(): Writable<T> {
    if (!this.isEdited) this.#copy = JSON.parse(JSON.stringify(this.value)) as T;
    this.isEdited = true;
    return this.value as Writable<T>;
  }

  /** Undefined removes it. */
  setLabel(key: string, value: string | undefined): void {
    this.#set("labels", key, value);
  }

  setAnnotation(key: string, value: string | undefined): void {
    this.#set("annotations", key, value);
  }

  addOwner(owner: OwnerReference): void {
    const owners = this.value.metadata.ownerReferences ?? [];
    if (owners.some(({ uid }) => uid === owner.uid)) return;
    this.#editMetadata().ownerReferences = owner.controller ? [owner, ...owners] : [...owners, owner];
  }

  removeOwners(isRemoved: (owner: OwnerReference) => boolean): void {
    const owners = this.value.metadata.ownerReferences ?? [];
    if (owners.some(isRemoved)) this.#editMetadata().ownerReferences = owners.filter((owner) => !isRemoved(owner));
  }

  setFinalizer(name: string, isWanted: boolean): void {
    const names = this.value.metadata.finalizers ?? [];
    if (names.includes(name) === isWanted) return;
    this.#editMetadata().finalizers = isWanted ? [...names, name] : names.filter((one) => one !== name);
  }

  delete(phase: Phase, event?: EventInput): void {
    [this.isDeleted, this.phase, this.event] = [true, phase, event];
  }

  tasks(): Task[] {
    const write = this.write();
    return write ? [taskOf(write, this.phase, this.event)] : [];
  }

  protected write(): Write | undefined {
    if (this.isDeleted) return { verb: "delete", kind: this.#kind, object: this.stored };
    return this.isChanged ? { verb: "update", kind: this.#kind, object: this.value } : undefined;
  }

  #editMetadata(): Writable<Stored["metadata"]> {
    return (this.edit() as Writable<Stored>).metadata;
  }

  #set(part: "labels" | "annotations", key: string, value: string | undefined): void {
    if (this.value.metadata[part]?.[key] === value) return;
    const { metadata } = this.stored;
    this.#copy ??= {
      ...this.stored,
      metadata: { ...metadata, labels: { ...metadata.labels }, annotations: { ...metadata.annotations } },
    };
    const map = ((this.#copy.metadata as Writable<Stored["metadata"]>)[part] ??= {});
    if (value === undefined) delete map[key];
    else map[key] = value;
  }
}

/** The order is kept, and a new one goes first, so that the node finds nothing to rewrite. */
function withCondition(pod: Pod, wanted: PodCondition, now: number): Pod {
  const before = podCondition(pod, wanted.type);
  const lastTransitionTime = before?.status === wanted.status ? before.lastTransitionTime : timestamp(now);
  const condition = { ...wanted, lastTransitionTime, observedGeneration: before?.observedGeneration };
  const stored = pod.status?.conditions ?? [];
  const conditions = before ? stored.map((one) => (one === before ? condition : one)) : [condition, ...stored];
  return { ...pod, status: { ...pod.status, conditions } };
}

export class PodDraft extends Draft<Pod> {
  /** For the `resize` subresource. Other changes go first. */
  resized: Pod | undefined;
  inPlace: Write["inPlace"];
  /** The pod with its conditions as they are to be, if the gate changes. */
  #gated: Pod | undefined;

  constructor(stored: Pod) {
    super("pods", stored);
  }

  get hasGate(): boolean {
    return this.stored.spec.readinessGates?.some(({ conditionType }) => conditionType === serviceGate) ?? false;
  }

  /** As it is stored. */
  get gate(): string | undefined {
    return podCondition(this.stored, serviceGate)?.status;
  }

  /** With the conditions that this plan's write stores. */
  get expected(): Pod {
    return this.#gated && this.#fitsStatus ? this.#gated : this.stored;
  }

  /** With `andReady`, the Ready condition follows in the same write, as the node would set it. */
  setGate(isOpen: boolean, now: number, andReady: boolean): void {
    const status = isOpen ? "True" : "False";
    this.#gated = undefined;
    if (!this.hasGate || this.gate === status) return;
    this.#gated = withCondition(this.stored, { type: serviceGate, status }, now);
    if (!andReady || podCondition(this.stored, "ContainersReady")?.status !== "True") return;
    this.#gated = withCondition(
      this.#gated,
      { type: "Ready", ...(closedGates(this.#gated) ?? { status: "True" }) },
      now,
    );
  }

  protected override write(): Write | undefined {
    const write = super.write();
    if (write && (this.isDeleted || this.inPlace || this.expected === this.stored)) {
      return { ...write, inPlace: this.isDeleted ? undefined : this.inPlace };
    }
    if (!this.#gated)
      return this.resized && { verb: "update", kind: "pods", object: this.resized, subresource: "resize" };
    const object: Pod = { ...this.value, status: this.#gated.status };
    return { verb: "update", kind: "pods", object, subresource: "status" };
  }

  /** A write of a pod's status also stores its labels and annotations, which saves a write at each end of an update. */
  get #fitsStatus(): boolean {
    const rest = ({ spec, metadata }: Pod): string =>
      JSON.stringify([spec, metadata.ownerReferences, metadata.finalizers]);
    return !this.isEdited || rest(this.value) === rest(this.stored);
  }
}
