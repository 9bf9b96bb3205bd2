import { withDeadline } from "../async/time.ts";
import { messageOf } from "../data/errors.ts";
import { isConflict, isNotFound } from "../kube/api/errors.ts";
import { awaitsVolume, volumeNameOf } from "../kube/api/provisioning.ts";
import { persistentVolumeClaims, persistentVolumes, storageClasses, type Resource } from "../kube/api/resources.ts";
import type { KubeObject, PersistentVolume, PersistentVolumeClaim } from "../kube/api/types.ts";
import type { KubeClient } from "../kube/client/client.ts";
import { EventRecorder } from "../kube/runtime/event-recorder.ts";
import { Informer } from "../kube/runtime/informer.ts";
import { logRetry, WorkQueue } from "../kube/runtime/work-queue.ts";
import type { Site } from "../site/site.ts";
import { isVolumeName, volumePath, type VolumeRoot } from "../site/volume-folders.ts";
import type { Logger } from "../telemetry/log.ts";
import {
  classOf,
  folderFinalizer,
  hostPathOf,
  provisionerName,
  reclaimOf,
  volumeFor,
  whyRefused,
} from "./decisions.ts";

const fileSystemDeadlineMs = 60_000;
const removalDeadlineMs = 6 * 3_600_000;

export interface ProvisionerServices {
  client: KubeClient;
  log: Logger;
  site: Site;
  /** Those whose claims it serves. Default: all. */
  namespaces?: string[];
}

/** Gives claims their folders and volumes, and takes them back. All work is keyed by the volume's name. */
export class Provisioner {
  readonly #client: KubeClient;
  readonly #log: Logger;
  readonly #site: Site;
  readonly #namespaces: string[] | undefined;
  readonly #folders: VolumeRoot;
  readonly #pending: Set<string>;
  readonly #waiting = new Map<string, PersistentVolumeClaim>();
  readonly #events: EventRecorder;
  readonly #claims: Informer<PersistentVolumeClaim>;
  readonly #volumes: Informer<PersistentVolume>;
  readonly #queue: WorkQueue<string>;

  /** `pending` must have been read before this call, so that the first list has the claim of each that still has one. */
  constructor({ client, log, site, namespaces }: ProvisionerServices, folders: VolumeRoot, pending: readonly string[]) {
    this.#site = site;
    this.#namespaces = namespaces;
    this.#client = client;
    this.#log = log;
    this.#folders = folders;
    this.#pending = new Set(pending);
    this.#events = new EventRecorder(client, { component: provisionerName(folders.id), log });
    this.#claims = new Informer(client, persistentVolumeClaims, {
      log,
      onChange: (claim) => this.#observe(claim, awaitsVolume(claim, provisionerName(folders.id))),
      onDelete: (claim) => this.#observe(claim, false),
    });
    this.#volumes = new Informer(client, persistentVolumes, {
      log,
      onChange: ({ metadata: { name = "" } = {} }) => isVolumeName(name) && this.#queue.add(name),
    });
    this.#queue = new WorkQueue({
      name: "storage",
      concurrency: 16,
      backoff: { initialMs: 250, maxMs: 60_000 },
      work: (name, signal) => this.#reconcile(name, signal),
      onError: (volume, error, failures) => {
        logRetry(log, { volume }, "cannot update a volume; retrying", error, failures);
      },
    });
    for (const name of pending) this.#queue.add(name);
  }

  /** Never rejects. Resolves once the signal aborts. */
  async run(signal: AbortSignal): Promise<void> {
    const synced = withDeadline(Infinity, signal, () => Promise.all([this.#claims.synced, this.#volumes.synced]));
    const work = (): Promise<void> => this.#queue.run(signal);
    const watches = [this.#claims.run(signal), this.#volumes.run(signal)];
    await Promise.all([...watches, this.#events.run(signal), synced.then(work, work)]);
  }

  #observe(claim: PersistentVolumeClaim, isWaiting: boolean): void {
    const name = volumeNameOf(claim);
    if (isWaiting) this.#waiting.set(name, claim);
    else if (!this.#waiting.delete(name)) return;
    this.#queue.add(name);
  }

  async #reconcile(name: string, signal: AbortSignal): Promise<void> {
    const volume = this.#volumes.get({ name });
    const claim = this.#waiting.get(name);
    if (!volume && claim) {
      return this.#provision(claim, signal).catch((error: unknown) => {
        this.#event(persistentVolumeClaims, claim, "Warning", "ProvisioningFailed", messageOf(error));
        throw error;
      });
    }
    if (this.#pending.has(name)) {
      const exists = await this.#client.find(persistentVolumes, { name }, { signal });
      await this.#settle(name, exists ? "commitVolume" : "abandonVolume", signal);
    }
    if (!volume) return;
    await this.#reclaim(name, volume, signal).catch((error: unknown) => {
      if (isNotFound(error)) return;
      if (!isConflict(error)) this.#event(persistentVolumes, volume, "Warning", "VolumeFailedDelete", messageOf(error));
      throw error;
    });
  }

  async #settle(name: string, outcome: "commitVolume" | "abandonVolume", signal: AbortSignal): Promise<void> {
    await withDeadline(fileSystemDeadlineMs, signal, () => this.#site[outcome](this.#folders, name));
    this.#pending.delete(name);
  }

  async #provision(claim: PersistentVolumeClaim, signal: AbortSignal): Promise<void> {
    const storageClass = await this.#client.get(storageClasses, { name: classOf(claim) ?? "" }, { signal });
    const refusal = whyRefused(claim, storageClass, this.#namespaces);
    if (refusal) return this.#event(persistentVolumeClaims, claim, "Warning", "ProvisioningFailed", refusal);

    const name = volumeNameOf(claim);
    const path = volumePath(this.#folders, name);
    this.#pending.add(name);
    await withDeadline(fileSystemDeadlineMs, signal, () => this.#site.createVolume(this.#folders, name));
    try {
      const volume = volumeFor(claim, storageClass, { id: this.#folders.id, path });
      await this.#client.create(persistentVolumes, volume, { signal });
      const message = `Successfully provisioned volume ${name}. Its size is not enforced.`;
      this.#event(persistentVolumeClaims, claim, "Normal", "ProvisioningSucceeded", message);
      this.#log.info({ volume: name, path }, "provisioned a volume");
    } catch (error) {
      if (!isConflict(error)) throw error;
    }
    await this.#settle(name, "commitVolume", signal);
  }

  async #reclaim(name: string, cached: PersistentVolume, signal: AbortSignal): Promise<void> {
    const own = { id: this.#folders.id, path: volumePath(this.#folders, name) };
    if (reclaimOf(cached, own) === "nothing") return;
    // The cache may not have the change of policy that was meant to save the data.
    const volume = await this.#client.get(persistentVolumes, { name }, { signal });
    switch (reclaimOf(volume, own)) {
      case "nothing":
        return;
      case "refuse": {
        const message = `Nothing is deleted: the volume does not point to its own folder, ${own.path}.`;
        return this.#event(persistentVolumes, volume, "Warning", "VolumeFailedDelete", message);
      }
      case "letGo":
        return this.#dropFinalizer(name, volume, signal);
      case "delete":
        await this.#requireUnused(volume, own.path, signal);
        await withDeadline(removalDeadlineMs, signal, () => this.#site.removeVolume(this.#folders, name));
        await this.#client.delete(persistentVolumes, { name }, { uid: volume.metadata?.uid, signal });
        await this.#dropFinalizer(name, volume, signal);
        return this.#log.info({ volume: name, path: own.path }, "deleted a volume");
    }
  }

  async #requireUnused({ metadata, spec }: PersistentVolume, path: string, signal: AbortSignal): Promise<void> {
    const { namespace, name = "", uid } = spec?.claimRef ?? {};
    const claim = await this.#client.find(persistentVolumeClaims, { namespace, name }, { signal });
    if (claim?.metadata?.uid === uid) throw new Error(`the claim ${namespace}/${name} still exists`);
    const sharer = this.#volumes
      .values()
      .find((other) => other.metadata?.name !== metadata?.name && `${hostPathOf(other)}/`.startsWith(`${path}/`));
    if (sharer) throw new Error(`the PersistentVolume ${sharer.metadata?.name} uses the same folder`);
  }

  async #dropFinalizer(name: string, { metadata }: PersistentVolume, signal: AbortSignal): Promise<void> {
    const patch = { metadata: { uid: metadata?.uid, "$deleteFromPrimitiveList/finalizers": [folderFinalizer] } };
    await this.#client.patch(persistentVolumes, { name }, patch, { type: "strategic", signal });
  }

  #event(
    { apiVersion, kind }: Resource<unknown>,
    { metadata: { namespace, name, uid } = {} }: KubeObject,
    type: "Normal" | "Warning",
    reason: string,
    message: string,
  ): void {
    this.#events.record({ apiVersion, kind, namespace, name, uid }, { type, reason, message });
  }
}
