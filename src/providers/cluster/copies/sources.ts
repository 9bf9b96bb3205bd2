import {
  type ConfigMap,
  type KubeObject,
  type ObjectCache,
  type Pod,
  resources,
  type Secret,
  type Subscriber,
} from "../../../exports/kube.ts";
import { obtain, type PodContext, WaitingError } from "../../../exports/sdk.ts";
import { optsOut } from "../keys.ts";
import { sourcesOf, type SourceKind, type SourceUse } from "../pod/references.ts";
import { certificateName, copyName, reservedName, tokenSecretName, tokensOf } from "../pod/remote-pod.ts";
import type { Remote } from "../remote/remote.ts";
import { Copies, type CopiesOptions } from "./copies.ts";
import { tokenSecret } from "./tokens.ts";

type Content = KubeObject & Pick<ConfigMap, "data" | "binaryData"> & Pick<Secret, "type">;

/** One name in the remote cluster. */
interface Source extends Subscriber {
  kind: SourceKind;
  home: resources.ObjectRef;
  there: resources.ObjectRef;
  /** By a pod's UID: whether it runs without this. */
  users: Map<string, boolean>;
  isMissing: boolean;
  /** The last copying, unless that failed. */
  copied?: Promise<void>;
}

/** A pod at home, or whatever else needs sources under a key of its own. */
interface User {
  uid: string;
  namespace: string;
}

interface Uses {
  namespace: string;
  /** By kind and name at home. */
  sources: Map<string, Source>;
  tokens: resources.ObjectRef | undefined;
}

export interface SourceSettings {
  cache: ObjectCache;
  remote: Remote;
  mayRemove(this: void): boolean;
  /** One of our Ingresses there may still serve this Secret. */
  isServed(this: void, secret: resources.ObjectRef): boolean;
  resync(this: void, uid: string): void;
}

const keyOf = ({ kind, name }: SourceUse): string => `${kind}/${name}`;
const placeOf = (kind: SourceKind, { namespace, name }: resources.ObjectRef): string => `${kind}/${namespace}/${name}`;

/**
 * The ConfigMaps and Secrets that our pods refer to, and their tokens. A remote kubelet gives a pod whatever has the
 * name, so no pod is left referring to a free name that somebody might choose. Where a source is missing at home, an
 * optional one gets an empty copy, and a required one a reserved name. A required one that goes later keeps its copy.
 */
export class Sources {
  readonly configMaps: Copies<Content>;
  readonly secrets: Copies<Content>;
  readonly #settings: SourceSettings;
  readonly #sources = new Map<string, Source>();
  readonly #byPod = new Map<string, Uses>();

  constructor(settings: SourceSettings) {
    const { remote, mayRemove, isServed, resync } = settings;
    const optionsFor = (kind: SourceKind): CopiesOptions<Content> => ({
      mayRemove: (ref) => mayRemove() && !(kind === "Secret" && isServed(ref)),
      onTaken: (ref): void => {
        const source = this.#sources.get(placeOf(kind, ref));
        if (source) source.copied = undefined;
        for (const uid of source?.users.keys() ?? []) resync(uid);
      },
    });
    this.#settings = settings;
    this.configMaps = new Copies<Content>(remote, resources.configMaps, optionsFor("ConfigMap"));
    this.secrets = new Copies<Content>(remote, resources.secrets, optionsFor("Secret"));
  }

  /** Keeps what the remote pod refers to from being removed, until `release`. */
  hold(pod: Pod, namespace: string, there: Pod | undefined): void {
    const { uid } = pod.metadata;
    const tokens = tokensOf(pod.spec).length > 0 ? { namespace, name: tokenSecretName(uid) } : undefined;
    const uses = obtain(this.#byPod, uid, () => ({ namespace, sources: new Map<string, Source>(), tokens }));
    if (tokens) this.secrets.hold(tokens);
    const sent = new Set(there && sourcesOf(there.spec).map(keyOf));
    for (const use of there ? sourcesOf(pod.spec) : []) {
      const names = [copyName(use, this.#settings.remote.origin), reservedName(use.name, namespace)];
      const name = names.find((one) => sent.has(keyOf({ ...use, name: one })));
      if (name) this.#use(pod.metadata, uses, use, name);
    }
  }

  /** Resolves once all that a held pod needs is there. With `isNew`, no remote pod refers to any name yet. */
  async bring(pod: Pod, isNew: boolean, resolvers: PodContext): Promise<void> {
    const uses = this.#byPod.get(pod.metadata.uid);
    if (!uses) return;
    const bringOne = async (use: SourceUse): Promise<void> => {
      const source = isNew ? undefined : uses.sources.get(keyOf(use));
      await (source ? (source.copied ?? this.#copy(source)) : this.#choose(pod, uses, use));
    };
    await Promise.all([
      ...sourcesOf(pod.spec).map(bringOne),
      uses.tokens && this.#copyTokens(pod, uses.tokens, resolvers),
    ]);
  }

  /** Keeps the certificates of just these Secrets for a user that is no pod, until `release`. */
  async keepSecrets(user: User, namespace: string, names: readonly string[]): Promise<void> {
    const uses = obtain(this.#byPod, user.uid, () => ({
      namespace,
      sources: new Map<string, Source>(),
      tokens: undefined,
    }));
    for (const [key, source] of uses.sources) {
      if (names.includes(source.home.name)) continue;
      uses.sources.delete(key);
      this.#leave(source, user.uid);
    }
    const sources = names.map((name) =>
      this.#use(user, uses, { kind: "Secret", name, isOptional: false }, certificateName(name, namespace)),
    );
    await Promise.all(sources.map((source) => source.copied ?? this.#copy(source)));
  }

  /** The name under which a pod that was brought finds this source. */
  nameFor(uid: string, use: SourceUse): string {
    return this.#byPod.get(uid)?.sources.get(keyOf(use))?.there.name ?? copyName(use, this.#settings.remote.origin);
  }

  release(uid: string): void {
    const { sources, tokens } = this.#byPod.get(uid) ?? {};
    this.#byPod.delete(uid);
    if (tokens) this.secrets.drop(tokens);
    for (const source of sources?.values() ?? []) this.#leave(source, uid);
  }

  /** `mayRemove` has changed its mind. */
  sweep(): void {
    for (const source of this.#sources.values()) if (source.isMissing) source.sourceChanged();
  }

  async #choose(pod: Pod, uses: Uses, use: SourceUse): Promise<void> {
    const { cache, remote } = this.#settings;
    const { uid, namespace } = pod.metadata;
    const reader: Subscriber = { sourceChanged: () => {} };
    const home = { namespace, name: use.name };
    const name = copyName(use, remote.origin);
    const isMissing = !(await this.#find(reader, use.kind, home).finally(() => cache.release(reader)));
    const left = isMissing ? await this.#copiesOf(use.kind).findOwn({ namespace: uses.namespace, name }) : undefined;
    // A copy that is kept for earlier pods is not for this one.
    const isReserved = isMissing && (!use.isOptional || (left?.data ?? left?.binaryData) !== undefined);
    if (this.#byPod.get(uid) !== uses) return;
    const source = this.#use(pod.metadata, uses, use, isReserved ? reservedName(use.name, uses.namespace) : name);
    try {
      await (source.copied ?? this.#copy(source));
      if (source.isMissing && !use.isOptional && !isReserved)
        throw new WaitingError(`The ${use.kind} ${use.name} has just been removed.`, "ContainerCreating");
    } catch (error) {
      // No remote pod refers to it, so it is chosen again.
      uses.sources.delete(keyOf(use));
      this.#leave(source, uid);
      throw error;
    }
  }

  #use({ uid, namespace }: User, uses: Uses, use: SourceUse, name: string): Source {
    const { kind } = use;
    const there = { namespace: uses.namespace, name };
    const source: Source = this.#sources.get(placeOf(kind, there)) ?? {
      kind,
      home: { namespace, name: use.name },
      there,
      users: new Map(),
      isMissing: false,
      sourceChanged: () => void this.#copy(source).catch(() => {}),
    };
    const before = uses.sources.get(keyOf(use));
    if (before && before !== source) this.#leave(before, uid);
    this.#sources.set(placeOf(kind, there), source);
    this.#copiesOf(kind).hold(there);
    source.users.set(uid, use.isOptional);
    uses.sources.set(keyOf(use), source);
    return source;
  }

  #leave(source: Source, uid: string): void {
    if (!source.users.delete(uid)) return;
    if (source.users.size > 0) return source.isMissing ? source.sourceChanged() : undefined;
    this.#sources.delete(placeOf(source.kind, source.there));
    this.#settings.cache.release(source);
    this.#copiesOf(source.kind).drop(source.there);
  }

  #copiesOf(kind: SourceKind): Copies<Content> {
    return kind === "ConfigMap" ? this.configMaps : this.secrets;
  }

  async #find(reader: Subscriber, kind: SourceKind, home: resources.ObjectRef): Promise<Content | undefined> {
    const resource = kind === "Secret" ? resources.secrets : resources.configMaps;
    const [found] = await this.#settings.cache.read<Content>(reader, resource, home);
    return optsOut(found?.metadata) ? undefined : found;
  }

  #copy(source: Source): Promise<void> {
    const copied = (source.copied = this.#read(source));
    copied.catch(() => source.copied === copied && (source.copied = undefined));
    return copied;
  }

  async #read(source: Source): Promise<void> {
    const { kind, home, there, users } = source;
    const found = await this.#find(source, kind, home);
    if (users.size === 0) return;
    source.isMissing = !found;
    const isCertificate = there.name === certificateName(home.name, there.namespace ?? "");
    const content = isCertificate ? found && certificateOf(found) : (found ?? this.#inPlaceOf(source));
    // A free name is looked at again for each pod.
    if (!content) source.copied = undefined;
    await this.#copiesOf(kind).put(there, content ? copyOf(kind, content) : null);
  }

  #inPlaceOf({ kind, home, there, users }: Source): Content | undefined {
    if (there.name === reservedName(home.name, there.namespace ?? "")) return undefined;
    const stored = this.#copiesOf(kind).get(there);
    if ([...users.values()].includes(false)) return stored;
    // At the start, a pod that requires it may not have been asked about yet.
    return (this.#settings.mayRemove() ? undefined : stored) ?? {};
  }

  async #copyTokens(pod: Pod, there: resources.ObjectRef, resolvers: PodContext): Promise<void> {
    const secret = await tokenSecret(pod, this.secrets.get(there), resolvers);
    if (this.#byPod.has(pod.metadata.uid)) await this.secrets.put(there, secret);
  }
}

/** Labels and annotations stay at home, where one of them may well repeat a Secret's values. */
function copyOf(kind: SourceKind, { data, binaryData, type = "Opaque" }: Content): Content {
  if (kind === "ConfigMap") return { data, binaryData };
  // The remote's token controller would delete a Secret of that type, whose account it does not know.
  return { data, type: type === "kubernetes.io/service-account-token" ? "Opaque" : type };
}

/** Whoever writes an Ingress may name any Secret, and need not be allowed to read it. */
function certificateOf({ data = {}, type }: Content): Content {
  const kept = Object.entries(data).filter(([key]) => ["tls.crt", "tls.key", "ca.crt"].includes(key));
  return { data: Object.fromEntries(kept), type: type === "kubernetes.io/tls" ? type : undefined };
}
