/** The controller's I/O. */

import {
  ApiError,
  type EventInput,
  type EventRecorder,
  ignoreNotFound,
  isNotFound,
  objectReference,
  type Pod,
  type RequestOptions,
  type Resource,
  resources,
} from "../../../exports/kube.ts";
import { type ControllerContext, withDeadline } from "../../../exports/sdk.ts";
import { collaSets } from "../api/collaset-kind.ts";
import { label } from "../api/keys.ts";
import { labelOf } from "../api/marks.ts";
import type { CollaSet, Stored } from "../api/types.ts";
import type { Answer, Write } from "../plan/plan.ts";
import { kinds, type View } from "../plan/view.ts";
import { needsManagedFields } from "../set/admit.ts";
import { claimNamesOf } from "../template/claim-template.ts";
import type { Cache } from "./cache.ts";
import type { Cluster } from "./reconciler.ts";

const actDeadlineMs = 60_000;

/** Whether the answer to a dry run speaks against the object itself. A full quota does not speak against a new pod, for which the old one makes room. */
function isRefusal(error: unknown, { verb }: Write): error is ApiError {
  if (!(error instanceof ApiError)) return false;
  if (error.code === 404) return verb === "update" && !error.status.details?.name;
  return [400, 403, 413, 422].includes(error.code) && (verb === "update" || !isAboutQuota(error));
}

function isAboutQuota({ message }: ApiError): boolean {
  return /exceeded quota|status unknown for quota/.test(message);
}

export class ApiCluster implements Cluster {
  readonly #context: Pick<ControllerContext<unknown>, "client" | "signal" | "holds">;
  readonly #cache: Cache;
  readonly #events: EventRecorder;
  /** Writes that got no answer, and may have landed. */
  readonly #doubts = new Set<Write>();

  constructor(context: ControllerContext<unknown>, cache: Cache, events: EventRecorder) {
    [this.#context, this.#cache, this.#events] = [context, cache, events];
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
    return { ...view, sets: await Promise.all(view.sets.map((set) => this.#withManagedFields(set))) };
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
      const stored = await this.#send(write);
      this.#cache.stores[kind].written(namespace).stored(stored);
      return stored.metadata.resourceVersion !== resourceVersion;
    } catch (error) {
      // After a conflict too: the client repeats a write whose answer was lost, and may have met its own.
      if (!(error instanceof ApiError) || error.code >= 500 || error.code === 409 || isNotFound(error))
        this.#doubts.add(write);
      throw error;
    }
  }

  async tryOut(write: Write, isStrict = write.verb === "create"): Promise<Answer> {
    try {
      await this.#send(write, { dryRun: true, isStrict });
    } catch (error) {
      if (isRefusal(error, write)) {
        const unknownFields = Array.from(error.message.matchAll(/unknown field "([^"]+)"/g), ([, path = ""]) => path);
        if (isStrict && unknownFields.length > 0) return { ...(await this.tryOut(write, false)), unknownFields };
        // The name in it is that of no object.
        return { refusal: error.message.replace(/^\w+ "[^"]*" is (invalid|forbidden): /, "") };
      }
      const isHarmless = error instanceof ApiError && (error.reason === "AlreadyExists" || isAboutQuota(error));
      if (!isHarmless) throw error;
    }
    return {};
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

  async #send(write: Write, more: RequestOptions = {}): Promise<Stored> {
    const { client, signal } = this.#context;
    const { verb, object, subresource } = write;
    const options = { subresource, signal, ...more };
    const stored = await (verb === "create"
      ? client.create(resourceOf(write), object, options)
      : client.update(resourceOf(write), object, options));
    const { managedFields: _, ...metadata } = stored.metadata;
    return { ...stored, metadata };
  }
}

function resourceOf({ kind }: Write): Resource<Stored> {
  return kinds[kind] as Resource<Stored>;
}
