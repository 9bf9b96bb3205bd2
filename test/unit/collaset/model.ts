// The real plans and reconcilers on a `World`. Every write is checked against the promises before it is applied.

import { expect } from "vitest";
import type { Write } from "../../../src/controllers/collaset/plan/plan.ts";
import { Reconciler, type Cluster } from "../../../src/controllers/collaset/sync/reconciler.ts";
import { Written } from "../../../src/controllers/collaset/sync/written.ts";
import { ApiError } from "../../../src/kube/api/errors.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";
import { allKinds, claimsOf, countBudgets, isReady, runPod, watchesOf, World } from "./world.ts";

export const setNames = ["a", "b"];
export const labelOf = ({ metadata }, suffix: string) =>
  Object.entries<string>(metadata.labels ?? {}).find(([key]) => key.endsWith(suffix))?.[1];
export const idOf = (object) => Number(labelOf(object, "/instance-id"));
export const ownerOf = ({ metadata }) => metadata.ownerReferences?.find(({ controller }) => controller)?.name;
export const isLive = ({ metadata, status }) => !metadata.deletionTimestamp && status?.phase !== "Failed";
export const isServing = (pod) =>
  isLive(pod) &&
  labelOf(pod, "/service-available") !== undefined &&
  pod.status.conditions.some(({ type, status }) => type === "Ready" && status === "True");
const operationOf = (pod) => labelOf(pod, "operation-type.podopslifecycle.kusionstack.io/collaset");
const hasLeft = ({ metadata }) => Object.keys(metadata.labels).some((key) => key.startsWith("pre-checked."));
const saysDelete = ({ spec }, when: string) =>
  spec.scaleStrategy.persistentVolumeClaimRetentionPolicy?.[when] === "Delete";

/** As the manual gives it, so that a slip in the product's own reading shows. */
function budgetOf({ spec: { replicas = 1, updateStrategy } }) {
  const { maxUnavailable, maxSurge } = updateStrategy.rollingUpdate;
  const byDefault = maxSurge && updateStrategy.podUpgradePolicy !== "Replace" ? 0 : Math.max(1, replicas >> 2);
  return {
    replicas,
    maxUnavailable: maxUnavailable === "50%" ? Math.ceil(replicas / 2) : (maxUnavailable ?? byDefault),
  };
}

export class Model {
  readonly world = new World();
  readonly violations: string[] = [];
  writes: string[] = [];
  /** The process dies after so many more writes. */
  fuse = Infinity;
  process = this.#boot();
  /** The set that is being synced, as it was seen, and its pods that serve as far as the controller can know. */
  #pass = { set: undefined, serving: new Map(), claims: [] };
  /** The claims that were bound under an available pod. */
  readonly #proven = new Set<string>();

  constructor() {
    this.world.onCollected = (claim, set) =>
      saysDelete(set, "whenDeleted") || this.violations.push(`${claim} went with its set`);
  }

  restart() {
    this.fuse = Infinity;
    this.process = this.#boot();
  }

  /** With `""`, for all that is no set's. */
  async sync(name: string) {
    const { watches, written, lastWrites, reconcilers } = this.process;
    const known = (kind: string) => written[kind].over(watches.seen[kind]);
    countBudgets(this.world);
    // The controller's own writes count whether or not a watch has brought them.
    const pods = [...watches.seen.pods.objects.values(), ...known("pods")].map((pod) => {
      const last = lastWrites.get(pod.metadata.uid);
      return last && Number(last.metadata.resourceVersion) > Number(pod.metadata.resourceVersion) ? last : pod;
    });
    const serving = new Map(pods.filter((pod) => ownerOf(pod) === name).map((pod) => [pod.metadata.uid, pod]));
    for (const [uid, pod] of serving) if (!isServing(pod)) serving.delete(uid);
    this.#pass = {
      set: known("sets").find(({ metadata }) => metadata.name === name),
      serving,
      claims: known("claims"),
    };
    await reconcilers.get(name)!.sync();
    if (this.fuse <= 0) this.restart();
    expect(this.violations).toEqual([]);
  }

  /** Lets all run without faults until nothing changes, even with time. */
  async settle() {
    this.fuse = Infinity;
    for (let round = 0, quiet = 0; quiet < 3; round++) {
      expect(round, `no end of writes: ${this.writes.slice(-6).join()}`).toBeLessThan(400);
      const before = this.world.version;
      for (const kind of allKinds) this.process.watches.deliver(kind);
      for (const name of ["", ...setNames]) await this.sync(name);
      for (const { metadata } of this.world.all("pods")) runPod(this.world, metadata.name);
      quiet = this.world.version === before ? quiet + 1 : 0;
      this.world.now += quiet ? 20_000 : 300;
    }
  }

  #boot() {
    const { world } = this;
    const watches = watchesOf(world);
    const written = Object.fromEntries(allKinds.map((kind) => [kind, new Written()]));
    const lastWrites = new Map();
    const cluster: Cluster = {
      // The pods of the set `a` are on farlet's own node.
      view: async () =>
        ({
          ...Object.fromEntries(allKinds.map((kind) => [kind, written[kind].over(watches.seen[kind])])),
          isOwnNode: (name) => name === "a",
          replyTo: () => undefined,
        }) as never,
      isCurrent: async ({ metadata }) => {
        const found = world.objects.sets.get(metadata.name)?.metadata;
        return found?.uid === metadata.uid && found.generation === metadata.generation;
      },
      tryOut: async ({ object }) =>
        JSON.stringify(object.spec).includes('"refused"') ? { refusal: "it is refused" } : {},
      ask: () => {},
      tell: () => {},
      write: async (write) => {
        if (this.fuse-- <= 0) throw new Error("the process is dead");
        const stored = this.#apply(write);
        if (write.kind === "pods") lastWrites.set(stored.metadata.uid, stored);
        if (write.verb === "delete") written[write.kind].deleted(write.object);
        else written[write.kind].stored(stored);
        return true;
      },
    };
    const log = { ...silentLogger, debug: ({ stack }) => stack && this.violations.push(stack) };
    const services = { cluster, updaters: {}, log, now: () => world.now };
    const reconcilers = new Map(["", ...setNames].map((name) => [name, new Reconciler("test", name, services)]));
    return { watches, written, lastWrites, reconcilers };
  }

  #apply({ verb, kind, object, subresource }: Write) {
    const { world } = this;
    const { name, resourceVersion } = object.metadata;
    const before = world.objects[kind].get(name);
    if (verb !== "create" && !before) throw new ApiError({ code: 404, reason: "NotFound" });
    if (verb !== "create" && before.metadata.resourceVersion !== resourceVersion) throw new ApiError({ code: 409 });
    if (JSON.stringify(object.spec ?? {}).includes('"refused"') && kind === "pods")
      this.violations.push(`${name} is known to be refused`);
    this.writes.push(`${verb} ${kind}/${name} ${subresource ?? ""}`);
    if (verb === "delete" && kind === "claims") this.#checkDeletedClaim(before);
    if (verb === "create" && kind === "claims") this.#checkNewClaim(object);
    if (verb === "delete") world.delete(kind, name);
    const after =
      verb === "create"
        ? world.create(kind, object)
        : verb === "delete"
          ? (world.objects[kind].get(name) ?? before)
          : world.change(kind, name, (stored) => {
              if (subresource === "status") stored.status = object.status;
              else stored.spec = object.spec;
              if (kind === "revisions") stored.revision = object.revision;
              if (!subresource) stored.metadata = structuredClone(object.metadata);
              else if (subresource === "status" && kind === "pods")
                Object.assign(stored.metadata, {
                  labels: object.metadata.labels,
                  annotations: object.metadata.annotations,
                });
            });
    if (kind === "pods" && verb === "create") this.#checkNewPod(after);
    else if (kind === "pods") {
      if (isServing(after)) for (const claim of claimsOf(after)) this.#proven.add(claim);
      this.#checkDisruption(before, after);
      this.#checkBudget(before, after);
    }
    return after;
  }

  #checkNewPod(made) {
    const { name } = made.metadata;
    for (const pod of this.world.all("pods").filter((one) => one !== made)) {
      if (claimsOf(pod).some((claim) => claimsOf(made).includes(claim)))
        this.violations.push(`${name} has a claim of ${pod.metadata.name}`);
      const mayRun = !(Date.parse(pod.metadata.deletionTimestamp) < this.world.now);
      if (ownerOf(pod) && idOf(pod) === idOf(made) && mayRun) this.violations.push(`${name} has the ID of another pod`);
    }
  }

  #checkDisruption(before, after) {
    const [budget] = this.process.watches.seen.budgets.objects.values();
    if (!budget || !isReady(before) || hasLeft(before) || !(hasLeft(after) || after.metadata.deletionTimestamp)) return;
    if (this.#pass.set?.metadata.deletionTimestamp || operationOf(after) === "scale-in") return;
    const left = this.world.all("pods").filter((pod) => isReady(pod) && !hasLeft(pod)).length;
    if (left < budget.spec.minAvailable)
      this.violations.push(`${after.metadata.name} left ${left} Ready, with minAvailable ${budget.spec.minAvailable}`);
  }

  #checkBudget(before, after) {
    const { name, uid } = after.metadata;
    const { set, serving } = this.#pass;
    if (!set || !serving.has(uid) || isServing(after)) return;
    serving.delete(uid);
    const { replicas, maxUnavailable } = budgetOf(set);
    const isScaledIn = operationOf(after) === "scale-in";
    // The new pod of a replace that was given up never stood for a replica.
    const isHalf =
      labelOf(before, "/replace-pair-origin-name") !== undefined ||
      labelOf(before, "/replace-pair-new-id") !== undefined;
    if (!isScaledIn && !isHalf && !set.metadata.deletionTimestamp && serving.size < replicas - maxUnavailable) {
      this.violations.push(
        `${name} left ${serving.size} of ${replicas} in service, with maxUnavailable ${maxUnavailable}`,
      );
    }
    const isUpdated = operationOf(after) === "update";
    if (
      set.spec.updateStrategy.podUpgradePolicy === "InPlaceOnly" &&
      isUpdated &&
      labelOf(after, "/preparing-to-delete") &&
      !labelOf(after, "/to-delete")
    ) {
      this.violations.push(`InPlaceOnly is about to delete ${name}`);
    }
  }

  #entryOf(id: number) {
    return this.world.all("contexts")[0]?.spec.contexts.find((entry) => entry.id === id)?.data ?? {};
  }

  #checkNewClaim(claim) {
    const { set, claims } = this.#pass;
    if (set.spec.updateStrategy.claimUpgradePolicy === "Recreate" || this.#entryOf(idOf(claim)).ReplaceOriginPodID)
      return;
    const place = (one) => `${ownerOf(one)} ${idOf(one)} ${labelOf(one, "/pvc-template-name")}`;
    const full = claims.find((one) => place(one) === place(claim) && one.spec.volumeName && isLive(one));
    if (full) this.violations.push(`an empty claim takes the place of ${full.metadata.name}`);
  }

  #checkDeletedClaim(claim) {
    const { name } = claim.metadata;
    if (this.world.all("pods").some((pod) => isLive(pod) && claimsOf(pod).includes(name)))
      this.violations.push(`${name} is in use`);
    const set = this.world.objects.sets.get(ownerOf(claim));
    const { ScaleIn, ReplaceNewPodID } = this.#entryOf(idOf(claim));
    const hasHeir = (id: number) =>
      this.#pass.claims.some(
        (one) => idOf(one) === id && one.metadata.name !== name && this.#proven.has(one.metadata.name),
      ) || [...this.#pass.serving.values()].some((pod) => idOf(pod) === id && claimsOf(pod).length === 0);
    const isOutlived = set.spec.updateStrategy.claimUpgradePolicy === "Recreate" && hasHeir(idOf(claim));
    const isAsked = set.metadata.deletionTimestamp
      ? saysDelete(set, "whenDeleted")
      : saysDelete(set, "whenScaled") &&
        (ScaleIn || isOutlived || (ReplaceNewPodID && hasHeir(Number(ReplaceNewPodID))));
    if (!isAsked) this.violations.push(`${name} was deleted unasked`);
  }
}
