import {
  ignoreNotFound,
  isConflict,
  kindsInNamespaces,
  type KubeObject,
  type Namespace,
  resources,
} from "../../../exports/kube.ts";
import { messageOf, type ProviderContext, sleep, WaitingError } from "../../../exports/sdk.ts";
import { homeNamespace } from "../keys.ts";
import type { ClusterOptions } from "../options.ts";
import { lastingObject } from "./namespace-content.ts";
import { remoteNamespaceOf } from "./namespace-names.ts";
import { Owned } from "./owned.ts";
import { marked } from "./ownership.ts";
import type { Remote } from "./remote.ts";

const sweepEveryMs = 60_000;

/** The remote namespaces: one for each at home that has sent a pod, or has asked for its Services to be copied. */
export class Namespaces {
  readonly #context: ProviderContext<ClusterOptions>;
  readonly #remote: Remote;
  /** Undefined if they are made in advance. */
  readonly #owned: Owned<Namespace> | undefined;
  readonly #asked = new Map<string, Promise<Namespace>>();
  /** By UID: why a namespace was kept. That kind is looked at first, so one that stays costs one request a sweep. */
  readonly #kept = new Map<string, { why: string; kind?: resources.Resource<KubeObject> }>();

  constructor(context: ProviderContext<ClusterOptions>, remote: Remote) {
    this.#context = context;
    this.#remote = remote;
    this.#owned = remote.scope ? undefined : new Owned(remote, resources.namespaces, {});
    if (this.#owned) void this.#keepSweeping();
  }

  find(home: string): string | undefined {
    return remoteNamespaceOf(home, this.#context.options, this.#remote.origin);
  }

  nameOf(home: string): string {
    const name = this.find(home);
    if (name) return name;
    throw new WaitingError(`The namespace ${home} is not among this node's remoteNamespaces.`, "NamespaceNotServed");
  }

  /**
   * Gives the remote namespace, once it is there and ours to use. One that was made in advance is read anew each time:
   * it may have been made again, and the remote would collect a pod that named the old one as its owner.
   */
  async ensure(home: string): Promise<Namespace> {
    const name = this.nameOf(home);
    const { client, signal } = this.#remote;
    const ask = (): Promise<Namespace> =>
      this.#owned ? this.#make(name, home) : client.get(resources.namespaces, { name }, { signal });
    const known = this.#owned?.get({ name }) ?? this.#asked.get(name);
    if (known) return known;
    const asked = ask().finally(() => this.#asked.delete(name));
    this.#asked.set(name, asked);
    return asked;
  }

  /** Deletes those of ours that `isDone` picks by their name at home, unless they hold claims or something of others. */
  async sweep(isDone: (home: string) => Promise<boolean>): Promise<void> {
    const { client, signal } = this.#remote;
    for (const { metadata: { name = "", uid = "", annotations, deletionTimestamp } = {} } of this.#owned?.values() ??
      []) {
      const home = annotations?.[homeNamespace];
      if (deletionTimestamp || !home || !(await isDone(home)) || (await this.#mustStay(name, uid))) continue;
      await client.delete(resources.namespaces, { name }, { uid, signal }).catch(ignoreNotFound);
      this.#kept.delete(uid);
    }
  }

  async #make(name: string, home: string): Promise<Namespace> {
    const { client, origin, signal } = this.#remote;
    const metadata = marked(origin, "Namespace", { name, annotations: { [homeNamespace]: home } });
    const namespace = await client.create(resources.namespaces, { metadata }, { signal }).catch((error: unknown) => {
      if (!isConflict(error)) throw error;
      return client.get(resources.namespaces, { name }, { signal });
    });
    if (this.#remote.owns(namespace)) return namespace;
    const advice = this.#context.options.peered
      ? 'Run "farlet peer" again, which gives these pods another.'
      : "To use it, name it in remoteNamespaces.";
    const message = `The remote cluster has a namespace ${name} that is not this node's. ${advice}`;
    throw new WaitingError(message, "RemoteConflict");
  }

  async #mustStay(namespace: string, uid: string): Promise<boolean> {
    const { client, log, signal } = this.#remote;
    const before = this.#kept.get(uid);
    const look = async (): Promise<typeof before> => {
      const found =
        (before?.kind && (await lastingObject(this.#remote, namespace, [before.kind]))) ??
        (await lastingObject(this.#remote, namespace, await kindsInNamespaces(client, signal)));
      return found && { why: `it holds the ${found.kind.kind} ${found.name}`, kind: found.kind };
    };
    const now = await look().catch((error: unknown) => ({ why: `it cannot be searched: ${messageOf(error)}` }));
    if (!now) return false;
    if (now.why !== before?.why) log.info({ namespace, reason: now.why }, "keeping a remote namespace");
    this.#kept.set(uid, now);
    return true;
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
