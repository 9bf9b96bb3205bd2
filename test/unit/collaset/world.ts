// The state that the model test plays with: objects with versions, a lagging copy of them, and what a node would do.

import { type Kind, kinds } from "../../../src/controllers/collaset/plan/view.ts";
import { ApiError } from "../../../src/kube/api/errors.ts";
import { timestamp } from "../../../src/kube/api/time.ts";

export const allKinds = Object.keys(kinds) as Kind[];

const byKind = <T>(make: (kind: Kind) => T) =>
  Object.fromEntries(allKinds.map((kind) => [kind, make(kind)])) as Record<Kind, T>;
const copy = (object) => JSON.parse(JSON.stringify(object));

export class World {
  now = Date.UTC(2030, 0, 1);
  version = 0;
  readonly objects = byKind(() => new Map());
  readonly changes = byKind(() => [] as { name: string; object: unknown; version: number }[]);

  /** The garbage collector deletes a claim along with this set. */
  onCollected = (_claim: string, _set) => {};

  all(kind: Kind) {
    return [...this.objects[kind].values()];
  }

  create(kind: Kind, object) {
    if (this.objects[kind].has(object.metadata.name)) throw new ApiError({ code: 409, reason: "AlreadyExists" });
    const born = {
      namespace: "test",
      uid: `uid-${this.version}`,
      generation: 1,
      creationTimestamp: timestamp(this.now),
    };
    return this.#store(kind, copy({ ...object, metadata: { ...object.metadata, ...born } }));
  }

  change(kind: Kind, name: string, edit: (object) => unknown) {
    const before = this.objects[kind].get(name);
    if (!before) return undefined;
    const object = copy(before);
    edit(object);
    if (JSON.stringify(object) === JSON.stringify(before)) return before;
    if (JSON.stringify(object.spec) !== JSON.stringify(before.spec)) object.metadata.generation++;
    const stored = this.#store(kind, copy(object));
    const { deletionTimestamp, finalizers = [] } = stored.metadata;
    if (deletionTimestamp && finalizers.length === 0 && kind !== "pods") this.remove(kind, name);
    return stored;
  }

  /** A pod stays until its node removes it. */
  delete(kind: Kind, name: string) {
    this.change(kind, name, ({ metadata }) => {
      if (metadata.deletionTimestamp) return;
      metadata.deletionTimestamp = timestamp(this.now + 1000);
      metadata.generation++;
    });
  }

  remove(kind: Kind, name: string) {
    const owner = this.objects[kind].get(name);
    if (!this.objects[kind].delete(name)) return;
    this.changes[kind].push({ name, object: undefined, version: ++this.version });
    for (const other of ["claims", "revisions", "pods"] as const) {
      for (const { metadata } of this.all(other)) {
        if (metadata.ownerReferences?.length !== 1 || metadata.ownerReferences[0].uid !== owner.metadata.uid) continue;
        if (other === "claims") this.onCollected(metadata.name, owner);
        this.delete(other, metadata.name);
      }
    }
  }

  #store(kind: Kind, object) {
    object.metadata.resourceVersion = `${++this.version}`;
    this.objects[kind].set(object.metadata.name, object);
    this.changes[kind].push({ name: object.metadata.name, object, version: this.version });
    return object;
  }
}

/** What the watches of one process have brought. Each kind lags by itself. */
export function watchesOf(world: World) {
  const seen = byKind((kind) => ({
    objects: new Map(world.objects[kind]),
    version: `${world.version}`,
    next: world.changes[kind].length,
  }));
  function deliver(kind: Kind, count = Infinity) {
    const watch = seen[kind];
    for (const { name, object, version } of world.changes[kind].slice(watch.next, watch.next + count)) {
      if (object) watch.objects.set(name, object);
      else watch.objects.delete(name);
      watch.version = `${version}`;
      watch.next++;
    }
  }
  return { seen, deliver };
}

export const isReady = ({ metadata, status }) =>
  !metadata.deletionTimestamp && status?.conditions?.some(({ type, status: is }) => type === "Ready" && is === "True");
export const claimsOf = (pod): string[] => (pod.spec.volumes ?? []).map((one) => one.persistentVolumeClaim.claimName);

/** What the disruption controller does for budgets that select every pod. */
export function countBudgets(world: World) {
  for (const { metadata } of world.all("budgets")) {
    world.change("budgets", metadata.name, (budget) => {
      const pods = world.all("pods").filter((pod) => !pod.metadata.deletionTimestamp);
      const booked = Object.entries<string>(budget.status?.disruptedPods ?? {}).filter(
        ([name, time]) => pods.some((pod) => pod.metadata.name === name) && world.now < Date.parse(time) + 120_000,
      );
      const disruptedPods = Object.fromEntries(booked);
      const currentHealthy = pods.filter((pod) => isReady(pod) && !disruptedPods[pod.metadata.name]).length;
      const desiredHealthy = budget.spec.minAvailable;
      const disruptionsAllowed = Math.max(0, currentHealthy - desiredHealthy);
      const observedGeneration = budget.metadata.generation;
      budget.status = { observedGeneration, currentHealthy, desiredHealthy, disruptionsAllowed, disruptedPods };
    });
  }
}

/** One step of a node for one pod. A claim of the class `typo` is never bound, and the image `broken` never ready. */
export function runPod(world: World, name: string) {
  const { metadata, spec } = world.objects.pods.get(name);
  if (metadata.deletionTimestamp) return metadata.finalizers?.length || world.remove("pods", name);
  for (const claim of claimsOf({ spec })) {
    if (world.objects.claims.get(claim)?.spec.storageClassName === "typo") return;
    world.change("claims", claim, (one) => ([one.spec.volumeName, one.status] = [claim, { phase: "Bound" }]));
  }
  world.change("pods", name, (pod) => {
    const status = (pod.status ??= {});
    if (status.phase === "Failed") return;
    status.phase = "Running";
    status.containerStatuses = pod.spec.containers.map(({ name: container, image, resources }) => {
      const before = status.containerStatuses?.find((one) => one.name === container);
      const restartCount = before ? before.restartCount + Number(before.image !== image) : 0;
      return {
        name: container,
        image,
        imageID: "one digest",
        containerID: `${restartCount}`,
        restartCount,
        resources,
        state: { running: {} },
      };
    });
    const gates = (status.conditions ?? []).filter(({ type }) => !type.endsWith("Ready"));
    const runs = pod.spec.containers.every(({ image }) => image !== "broken");
    const verdicts = { Ready: runs && gates.some((one) => one.status === "True"), ContainersReady: runs };
    status.conditions = [
      ...gates,
      ...Object.entries(verdicts).map(([type, isMet]) => ({ type, status: isMet ? "True" : "False" })),
    ];
  });
}
