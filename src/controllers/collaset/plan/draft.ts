/** The steps of a plan change drafts, so that each object gets one write for all of them. */
import type { EventInput } from "../../../kube/event-recorder.ts";
import { podCondition } from "../../../kube/pods.ts";
import { timestamp } from "../../../kube/time.ts";
import type { OwnerReference, Pod } from "../../../kube/types.ts";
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
    return this.#copy !== undefined && JSON.stringify(this.#copy) !== JSON.stringify(this.stored);
  }

  edit(): T {
    return (this.#copy ??= structuredClone(this.stored));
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
    this.edit().metadata.ownerReferences = owner.controller ? [owner, ...owners] : [...owners, owner];
  }

  removeOwners(isRemoved: (owner: OwnerReference) => boolean): void {
    const owners = this.value.metadata.ownerReferences ?? [];
    if (owners.some(isRemoved)) this.edit().metadata.ownerReferences = owners.filter((owner) => !isRemoved(owner));
  }

  setFinalizer(name: string, isWanted: boolean): void {
    const names = this.value.metadata.finalizers ?? [];
    if (names.includes(name) === isWanted) return;
    this.edit().metadata.finalizers = isWanted ? [...names, name] : names.filter((one) => one !== name);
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

  #set(part: "labels" | "annotations", key: string, value: string | undefined): void {
    if (this.value.metadata[part]?.[key] === value) return;
    const map = (this.edit().metadata[part] ??= {});
    if (value === undefined) delete map[key];
    else map[key] = value;
  }
}

export class PodDraft extends Draft<Pod> {
  /** For the `resize` subresource. Other changes go first. */
  resized: Pod | undefined;
  inPlace: Write["inPlace"];
  #gate: { status: string; lastTransitionTime: string } | undefined;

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

  setGate(isOpen: boolean, now: number): void {
    const status = isOpen ? "True" : "False";
    this.#gate = this.hasGate && this.gate !== status ? { status, lastTransitionTime: timestamp(now) } : undefined;
  }

  protected override write(): Write | undefined {
    const write = super.write();
    if (write && (this.isDeleted || this.inPlace || !this.#gate || !this.#fitsStatus)) {
      return { ...write, inPlace: this.isDeleted ? undefined : this.inPlace };
    }
    if (!this.#gate)
      return this.resized && { verb: "update", kind: "pods", object: this.resized, subresource: "resize" };
    const { status = {} } = this.stored;
    const others = (status.conditions ?? []).filter(({ type }) => type !== serviceGate);
    const object = {
      ...this.value,
      status: { ...status, conditions: [...others, { type: serviceGate, ...this.#gate }] },
    };
    return { verb: "update", kind: "pods", object, subresource: "status" };
  }

  /** A write of a pod's status also stores its labels and annotations, which saves a write at each end of an update. */
  get #fitsStatus(): boolean {
    const rest = ({ spec, metadata }: Pod): string =>
      JSON.stringify([spec, metadata.ownerReferences, metadata.finalizers]);
    return rest(this.value) === rest(this.stored);
  }
}
