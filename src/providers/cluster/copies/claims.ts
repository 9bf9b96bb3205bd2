import {
  ignoreConflict,
  type ObjectCache,
  type PersistentVolume,
  type Pod,
  resources,
  type Subscriber,
  type Volume,
} from "../../../exports/kube.ts";
import { PodRefusedError, WaitingError, type ProviderContext } from "../../../exports/sdk.ts";
import { hasClasses, type ClusterOptions } from "../options.ts";
import type { Remote } from "../remote/remote.ts";
import { madeAnnotation, provisionerOf, remoteClaimOf } from "./volume-objects.ts";

/** Gives pods the remote claims that stand behind their claims at home. */
export class Claims {
  readonly #context: ProviderContext<ClusterOptions>;
  readonly #remote: Remote;
  readonly #cache: ObjectCache;

  constructor(context: ProviderContext<ClusterOptions>, remote: Remote, cache: ObjectCache) {
    [this.#context, this.#remote, this.#cache] = [context, remote, cache];
  }

  /** The pod's volumes, with claims that exist in the remote namespace. */
  async volumesFor(home: Pod, namespace: string): Promise<Volume[]> {
    const reader: Subscriber = { sourceChanged: () => {} };
    const attached = async (volume: Volume): Promise<Volume> => {
      const { name, persistentVolumeClaim, ephemeral } = volume;
      if (!persistentVolumeClaim && !ephemeral) return volume;
      const claimName = await this.#provide(await this.#volumeOf(home, volume, reader), namespace);
      return { name, persistentVolumeClaim: { ...persistentVolumeClaim, claimName } };
    };
    try {
      return await Promise.all((home.spec.volumes ?? []).map(attached));
    } finally {
      this.#cache.release(reader);
    }
  }

  async #volumeOf({ metadata }: Pod, volume: Volume, reader: Subscriber): Promise<PersistentVolume> {
    const name = volume.persistentVolumeClaim?.claimName ?? `${metadata.name}-${volume.name}`;
    const [claim] = await this.#cache.read(reader, resources.persistentVolumeClaims, {
      namespace: metadata.namespace,
      name,
    });
    const isOwn = !volume.ephemeral || claim?.metadata?.ownerReferences?.some(({ uid }) => uid === metadata.uid);
    const volumeName = isOwn ? claim?.spec?.volumeName : undefined;
    const [bound] = volumeName ? await this.#cache.read(reader, resources.persistentVolumes, { name: volumeName }) : [];
    const isBound = bound !== undefined && bound.spec?.claimRef?.uid === claim?.metadata?.uid;
    if (isBound && bound.spec?.csi?.driver === provisionerOf(this.#remote.origin)) return bound;
    if (!hasClasses(this.#context.options)) {
      const message = `The claim ${name} has no volume of this node's, and this node has no storageClasses.`;
      throw new PodRefusedError(message, "UnsupportedFeature");
    }
    if (!isBound) throw new WaitingError(`The claim ${name} is not bound.`, "FailedMount");
    throw new PodRefusedError(
      `The claim ${name} has a volume at home. Use one of this node's storageClasses.`,
      "UnsupportedFeature",
    );
  }

  /** Gives the remote claim's name. One that was made once is never made again: it would be empty. */
  async #provide(volume: PersistentVolume, namespace: string): Promise<string> {
    const { client, origin, signal } = this.#remote;
    const claim = remoteClaimOf(volume, namespace, origin);
    const { name = "", annotations, uid } = volume.metadata ?? {};
    const madeIn = annotations?.[madeAnnotation];
    if (!madeIn) {
      await client.create(resources.persistentVolumeClaims, claim, { signal }).catch(ignoreConflict);
    }
    if (!this.#remote.owns(await client.find(resources.persistentVolumeClaims, { namespace, name }, { signal }))) {
      throw new WaitingError(
        `The remote claim ${namespace}/${name}, which holds the data of this volume, is gone.`,
        "FailedMount",
      );
    }
    const patch = { metadata: { uid, annotations: { [madeAnnotation]: namespace } } };
    if (!madeIn)
      await this.#context.client.patch(resources.persistentVolumes, { name }, patch, { type: "merge", signal });
    return name;
  }
}
