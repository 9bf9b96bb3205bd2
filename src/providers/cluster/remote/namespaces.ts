import { ignoreNotFound, isConflict } from "../../../kube/errors.ts";
import { messageOf } from "../../../kube/log.ts";
import * as resources from "../../../kube/resources.ts";
import { sleep } from "../../../kube/time.ts";
import type { KubeObject, Namespace } from "../../../kube/types.ts";
import { WaitingError, type ProviderContext } from "../../../provider.ts";
import { homeNamespace, originLabel, rootCaName } from "../keys.ts";
import type { ClusterOptions } from "../options.ts";
import { remoteNamespaceOf } from "./namespace-names.ts";
import { Owned } from "./owned.ts";
import type { Remote } from "./remote.ts";

const sweepEveryMs = 60_000;

/** The remote namespaces: one for each at home that has sent a pod. */
export class Namespaces {
  readonly #context: ProviderContext<ClusterOptions>;
  readonly #remote: Remote;
  /** Undefined if they are made in advance. */
  readonly #owned: Owned<Namespace> | undefined;
  readonly #making = new Map<string, Promise<void>>();

  constructor(context: ProviderContext<ClusterOptions>, remote: Remote) {
    this.#context = context;
    this.#remote = remote;
    this.#owned = remote.scope ? undefined : new Owned(remote, resources.namespaces, {});
    if (this.#owned) void this.#keepSweeping();
  }

  find(home: string): string | undefined {
    return remoteNamespaceOf(home, this.#context.options.remoteNamespaces, this.#remote.origin);
  }

  nameOf(home: string): string {
    const name = this.find(home);
    if (name) return name;
    throw new WaitingError(`The namespace ${home} is not among this node's remoteNamespaces.`, "NamespaceNotServed");
  }

  /** Resolves once the remote namespace is there, and ours to use. */
  async ensure(home: string): Promise<void> {
    const name = this.nameOf(home);
    if (!this.#owned || this.#owned.get({ name })) return;
    const making = this.#making.get(name) ?? this.#make(name, home).finally(() => this.#making.delete(name));
    this.#making.set(name, making);
    return making;
  }

  /** Deletes those of ours that `isDone` picks by their name at home, unless they hold claims or something of others. */
  async sweep(isDone: (home: string) => Promise<boolean>): Promise<void> {
    const { client, signal } = this.#remote;
    for (const { metadata: { name = "", uid, annotations, deletionTimestamp } = {} } of this.#owned?.values() ?? []) {
      const home = annotations?.[homeNamespace];
      if (deletionTimestamp || !home || !(await isDone(home)) || !(await this.#isDisposable(name))) continue;
      await client.delete(resources.namespaces, { name }, { uid, signal }).catch(ignoreNotFound);
    }
  }

  async #make(name: string, home: string): Promise<void> {
    const { client, origin, signal } = this.#remote;
    const metadata = { name, labels: { [originLabel]: origin }, annotations: { [homeNamespace]: home } };
    const namespace = await client.create(resources.namespaces, { metadata }, { signal }).catch((error: unknown) => {
      if (!isConflict(error)) throw error;
      return client.get(resources.namespaces, { name }, { signal });
    });
    if (this.#remote.owns(namespace)) return;
    const message = `The remote cluster has a namespace ${name} that is not this node's. To use it, name it in remoteNamespaces.`;
    throw new WaitingError(message, "RemoteConflict");
  }

  async #isDisposable(namespace: string): Promise<boolean> {
    const { client, signal } = this.#remote;
    const list = async (resource: resources.Resource<KubeObject>): Promise<KubeObject[]> =>
      (await client.list(resource, { namespace, signal })).items;
    const lasting = await Promise.all([resources.pods, resources.persistentVolumeClaims].map(list));
    const others = await Promise.all([resources.configMaps, resources.secrets, resources.services].map(list));
    return (
      lasting.flat().length === 0 &&
      others.flat().every((one) => this.#remote.owns(one) || one.metadata?.name === rootCaName)
    );
  }

  async #keepSweeping(): Promise<void> {
    const { client, log, signal } = this.#context;
    await this.#owned?.synced;
    while (!signal.aborted) {
      await this.sweep(async (name) => !(await client.find(resources.namespaces, { name }, { signal }))).catch(
        (error: unknown) => log.debug({ error: messageOf(error) }, "cannot look for remote namespaces to remove"),
      );
      await sleep(sweepEveryMs, signal);
    }
  }
}
