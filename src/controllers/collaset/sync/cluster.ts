/** The controller's I/O. */

import {
  ApiError,
  type EventInput,
  type EventRecorder,
  ignoreNotFound,
  isNotFound,
  objectReference,
  type Pod,
  resources,
} from "../../../exports/kube.ts";
import { type ControllerContext, withDeadline } from "../../../exports/sdk.ts";
import { collaSets } from "../api/collaset-kind.ts";
import { label } from "../api/keys.ts";
import { labelOf } from "../api/marks.ts";
import type { CollaSet, Stored } from "../api/types.ts";
import type { Answer, Write } from "../plan/plan.ts";
import { kinds, type View } from "../plan/view.ts";
import type { RuleCalls } from "../rule-webhook/calls.ts";
import type { Question } from "../rule-webhook/question.ts";
import { needsManagedFields } from "../set/admit.ts";
import { claimNamesOf } from "../template/claim-template.ts";
import type { Cache } from "./cache.ts";
import type { Cluster } from "./reconciler.ts";
import { resourceOf, send, tryOut } from "./send.ts";

const actDeadlineMs = 60_000;

export class ApiCluster implements Cluster {
  readonly #context: Pick<ControllerContext<unknown>, "client" | "signal" | "holds">;
  readonly #cache: Cache;
  readonly #events: EventRecorder;
  readonly #calls: RuleCalls;
  /** Writes that got no answer, and may have landed. */
  readonly #doubts = new Set<Write>();

  constructor(context: ControllerContext<unknown>, cache: Cache, events: EventRecorder, calls: RuleCalls) {
    [this.#context, this.#cache, this.#events, this.#calls] = [context, cache, events, calls];
  }

  async view(namespace: string): Promise<View> {
    for (const write of this.#doubts) {
      const { kind, object, verb } = write;
      if (object.metadata.namespace !== namespace) continue;
      const found = await this.#context.client.find(resourceOf(write), object.metadata, this.#context);
      const isWatched = (kind !== "pods" && kind !== "claims") || (found && labelOf(found, label.control) === "true");
      if (found && isWatched) this.#cache.stores[kind].written(namespace).stored(found);
      else if (!found && verb !== "create") this.#cache.stores[kind].written(namespace).deleted(object);
      this.#doubts.delete(write);
    }
    const view = this.#cache.view(namespace);
    const sets = await Promise.all(view.sets.map((set) => this.#withManagedFields(set)));
    return { ...view, sets, replyTo: (key) => this.#calls.replyTo(key) };
  }

  async isCurrent({ metadata }: CollaSet): Promise<boolean> {
    const found = await this.#context.client.find(collaSets, metadata, this.#context);
    return found?.metadata.uid === metadata.uid && found.metadata.generation === metadata.generation;
  }

  async write(write: Write): Promise<boolean> {
    const { client, signal, holds } = this.#context;
    const { kind, object, inPlace } = write;
    const { namespace = "", uid, resourceVersion } = object.metadata;
    if (inPlace?.updater.act && holds()) {
      await withDeadline(actDeadlineMs, signal, (limited) =>
        inPlace.updater.act?.(object as Pod, inPlace.change, limited),
      );
    }
    if (write.inherited?.length) await this.#requireUnmounted(object, write.inherited);
    if (!holds()) signal.throwIfAborted();
    try {
      if (write.verb === "delete") {
        await client.delete(kinds[kind], object.metadata, { uid, resourceVersion, signal }).catch(ignoreNotFound);
        this.#cache.stores[kind].written(namespace).deleted(object);
        return true;
      }
      const stored = await send(this.#context, write);
      this.#cache.stores[kind].written(namespace).stored(stored);
      return stored.metadata.resourceVersion !== resourceVersion;
    } catch (error) {
      // After a conflict too: the client repeats a write whose answer was lost, and may have met its own.
      if (!(error instanceof ApiError) || error.code >= 500 || error.code === 409 || isNotFound(error))
        this.#doubts.add(write);
      throw error;
    }
  }

  tryOut(write: Write): Promise<Answer> {
    return tryOut(this.#context, write);
  }

  ask(questions: readonly Question[]): void {
    this.#calls.ask(questions);
  }

  tell(set: CollaSet, event: EventInput): void {
    this.#events.record(objectReference(collaSets, set), event);
  }

  /** If those are of a later version, a write that rests on them has a conflict. */
  async #withManagedFields(set: CollaSet): Promise<CollaSet> {
    if (!needsManagedFields(set)) return set;
    const found = await this.#context.client.find(collaSets, set.metadata, this.#context);
    return { ...set, metadata: { ...set.metadata, managedFields: found?.metadata.managedFields } };
  }

  /** A pod that loses the control label leaves the watch as if it were deleted, and runs on. */
  async #requireUnmounted(pod: Stored, claims: readonly string[]): Promise<void> {
    const { client, signal } = this.#context;
    const labelSelector = `${label.instanceId}=${labelOf(pod, label.instanceId)},${label.control}!=true`;
    const { items } = await client.list(resources.pods, { namespace: pod.metadata.namespace, labelSelector, signal });
    const holder = items.find((one) => claimNamesOf(one).some((name) => claims.includes(name)));
    if (!holder) return;
    throw new Error(
      `pod ${holder.metadata.name} still mounts its ID's claim; delete it, or give it the label ${label.control}=true again`,
    );
  }
}
