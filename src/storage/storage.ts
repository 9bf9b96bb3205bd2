import { withDeadline } from "../async/time.ts";
import type { StorageConfig } from "../config/config.ts";
import { messageOf } from "../data/errors.ts";
import { sameJson } from "../kube/api/equality.ts";
import { managedByFarlet } from "../kube/api/owners.ts";
import { storageClasses } from "../kube/api/resources.ts";
import type { StorageClass } from "../kube/api/types.ts";
import { ObjectReconciler } from "../kube/runtime/object-reconciler.ts";
import type { VolumeRoot } from "../site/volume-folders.ts";
import { provisionerName, storageLabel } from "./decisions.ts";
import { findFolders } from "./find-folders.ts";
import { Provisioner, type ProvisionerServices } from "./provisioner.ts";

interface Services extends ProvisionerServices {
  clusterId: string;
  stateDir: string;
  signal: AbortSignal;
}

export const takenClassAdvice =
  "if its volumes belong in storage.path, mount their disk there and restart farlet, or else set storage.className";

const isDefaultClass = "storageclass.kubernetes.io/is-default-class";

/** farlet's StorageClass and its provisioner. */
export class Storage {
  /** Holds a folder for each volume. */
  readonly folder: string;
  /** For the nodes that can mount the volumes. */
  readonly nodeLabels: Record<string, string>;
  /** The same for every farlet that has this folder. */
  readonly id: string;
  readonly #config: StorageConfig;
  readonly #services: Services;
  readonly #class: ObjectReconciler<StorageClass>;
  readonly #folders: VolumeRoot;
  #nameIsTaken = false;

  private constructor(config: StorageConfig, services: Services, folders: VolumeRoot) {
    const { client, log } = services;
    this.folder = folders.root;
    this.nodeLabels = { [storageLabel]: folders.id };
    this.#config = config;
    this.#services = services;
    this.id = folders.id;
    this.#folders = folders;
    this.#class = new ObjectReconciler(client, storageClasses, {
      name: config.className,
      log,
      reconcile: (stored, signal) => this.#keepClass(stored, signal),
    });
  }

  static async open(config: StorageConfig, services: Services): Promise<Storage> {
    try {
      return new Storage(config, services, await findFolders({ ...config, ...services }, services.log));
    } catch (error) {
      throw new Error(`cannot keep volumes in ${config.path}: ${messageOf(error)}`, { cause: error });
    }
  }

  /** Undefined while a class of another provisioner has the name. */
  get className(): string | undefined {
    return this.#nameIsTaken ? undefined : this.#config.className;
  }

  /** Resolves once the class exists. */
  get ready(): Promise<void> {
    return this.#class.reconciled;
  }

  run(): Promise<void> {
    return this.#class.run(this.#services.signal);
  }

  /** Makes and removes volumes until the signal aborts. One process at a time may. */
  async provision(signal: AbortSignal): Promise<void> {
    const { site } = this.#services;
    // What a crash has left pending in a folder that is away now is seen to at the next start.
    const pending = await withDeadline(60_000, signal, () => site.pendingVolumes(this.#folders)).catch(() => []);
    await new Provisioner(this.#services, this.#folders, pending).run(signal);
  }

  async #keepClass(stored: StorageClass | undefined, signal: AbortSignal): Promise<void> {
    const { client, log } = this.#services;
    const { className: name, reclaimPolicy } = this.#config;
    const provisioner = provisionerName(this.id);
    this.#nameIsTaken = stored !== undefined && stored.provisioner !== provisioner;
    if (this.#nameIsTaken) {
      return log.error(
        { className: name, provisioner: stored?.provisioner },
        `the StorageClass has another provisioner; ${takenClassAdvice}`,
      );
    }
    const annotations = { ...stored?.metadata?.annotations, [isDefaultClass]: `${this.#config.default}` };
    const fixed = { provisioner, reclaimPolicy, volumeBindingMode: "WaitForFirstConsumer", parameters: undefined };
    const allowedTopologies = [{ matchLabelExpressions: [{ key: storageLabel, values: [this.id] }] }];

    if (stored && sameJson(stored, { ...stored, ...fixed })) {
      const wanted = { ...stored, metadata: { ...stored.metadata, annotations }, allowedTopologies };
      if (!sameJson(stored, wanted)) await client.update(storageClasses, wanted, { signal });
      return;
    }
    // The fixed fields cannot be updated. Existing volumes do not depend on their class.
    if (stored) await client.delete(storageClasses, { name }, { uid: stored.metadata?.uid, signal });
    const metadata = { name, labels: { ...stored?.metadata?.labels, ...managedByFarlet }, annotations };
    await client.createByName(storageClasses, { metadata, ...fixed, allowedTopologies }, { signal });
  }
}
