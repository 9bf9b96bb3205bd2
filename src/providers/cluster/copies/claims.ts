import { ignoreConflict } from "../../../kube/errors.ts";
import { ObjectCache, type Subscriber } from "../../../kube/object-cache.ts";
import * as resources from "../../../kube/resources.ts";
import type { PersistentVolume, Pod, Volume } from "../../../kube/types.ts";
import { PodRefusedError, WaitingError, type ProviderContext } from "../../../provider.ts";
import { originLabel } from "../keys.ts";
import type { ClusterOptions } from "../options.ts";
import type { Remote } from "../remote/remote.ts";
import { madeAnnotation, provisionerOf, remoteClaimOf } from "./volume-objects.ts";

/** Gives pods the remote claims that stand behind their claims at home. */
export class Claims {
  readonly #context: ProviderContext<ClusterOptions>;
  readonly #remote: Remote;
  readonly #cache: ObjectCache;

  constructor(context: ProviderContext<ClusterOptions>, remote: Remote) {
    [this.#context, this.#remote] = [context, remote];
    this.#cache = new ObjectCache(context.client, context.log);
    context.signal.addEventListener("abort", () => this.#cache.close());
  }

  /** `wanted`, with claims that exist there. */
  async attach(home: Pod, wanted: Pod): Promise<Pod> {
    const reader: Subscriber = { sourceChanged: () => {} };
    const attached = async (volume: Volume): Promise<Volume> => {
      const { name, persistentVolumeClaim, ephemeral } = volume;
      if (!persistentVolumeClaim && !ephemeral) return volume;
      const claimName = await this.#provide(await this.#volumeOf(home, volume, reader), wanted.metadata.namespace);
      return { name, persistentVolumeClaim: { ...persistentVolumeClaim, claimName } };
    };
    try {
      const volumes = await Promise.all((wanted.spec.volumes ?? []).map(attached));
      return { ...wanted, spec: { ...wanted.spec, volumes } };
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
    if (!bound || bound.spec?.claimRef?.uid !== claim?.metadata?.uid)
      throw new WaitingError(`The claim ${name} is not bound.`, "FailedMount");
    if (bound.spec?.csi?.driver === provisionerOf(this.#remote.origin)) return bound;
    throw new PodRefusedError(
      `The claim ${name} has a volume at home. Use one of this node's storageClasses.`,
      "UnsupportedFeature",
    );
  }

  /** Gives the remote claim's name. One that was made once is never made again: it would be empty. */
  async #provide(volume: PersistentVolume, namespace: string): Promise<string> {
    const { client, origin, signal } = this.#remote;
    const claim = remoteClaimOf(volume, namespace, { [originLabel]: origin });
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
