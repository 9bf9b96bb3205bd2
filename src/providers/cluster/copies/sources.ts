import type { KubeClient } from "../../../kube/client.ts";
import { ObjectCache, type Subscriber } from "../../../kube/object-cache.ts";
import { parseJson } from "../../../kube/parse-json.ts";
import * as resources from "../../../kube/resources.ts";
import type { ConfigMap, KubeObject, Pod, Secret } from "../../../kube/types.ts";
import { WaitingError, type PodContext, type TokenGrant } from "../../../provider.ts";
import { optsOut, prefix } from "../keys.ts";
import { sourcesOf, type SourceKind } from "../pod/references.ts";
import { copyName, tokenKey, tokenSecretName, tokensOf } from "../pod/remote-pod.ts";
import type { Remote } from "../remote/remote.ts";
import { Copies } from "./copies.ts";

interface Source extends Subscriber {
  kind: SourceKind;
  home: resources.ObjectRef;
  there: resources.ObjectRef;
  users: Set<string>;
  /** The last copying, unless that failed. */
  copied?: Promise<void>;
}

const grantsAnnotation = `${prefix}grants`;

/** The ConfigMaps and Secrets that our pods refer to, and their tokens. */
export class Sources {
  readonly configMaps: Copies<ConfigMap>;
  readonly secrets: Copies<Secret>;
  readonly #origin: string;
  readonly #cache: ObjectCache;
  readonly #sources = new Map<string, Source>();
  readonly #byPod = new Map<string, { sources: Set<Source>; tokens: resources.ObjectRef | undefined }>();

  constructor(home: KubeClient, remote: Remote, mayRemove: () => boolean) {
    this.#origin = remote.origin;
    this.#cache = new ObjectCache(home, remote.log);
    this.configMaps = new Copies(remote, resources.configMaps, { mayRemove });
    this.secrets = new Copies(remote, resources.secrets, { mayRemove });
    remote.signal.addEventListener("abort", () => this.#cache.close());
  }

  /** Keeps what the pod has there from being removed, until `release`. */
  hold({ metadata: { uid, namespace }, spec }: Pod, remoteNamespace: string): void {
    const tokens = tokensOf(spec).length > 0 ? { namespace: remoteNamespace, name: tokenSecretName(uid) } : undefined;
    const used = this.#byPod.get(uid) ?? { sources: new Set<Source>(), tokens };
    this.#byPod.set(uid, used);
    if (tokens) this.secrets.hold(tokens);
    for (const [kind, name] of sourcesOf(spec)) {
      const there = { namespace: remoteNamespace, name: copyName(kind, name, this.#origin) };
      const source: Source = this.#sources.get(`${kind}/${namespace}/${name}`) ?? {
        kind,
        home: { namespace, name },
        there,
        users: new Set(),
        sourceChanged: () => void this.#copy(source).catch(() => {}),
      };
      this.#sources.set(`${kind}/${namespace}/${name}`, source);
      this.#copiesOf(kind).hold(there);
      source.users.add(uid);
      used.sources.add(source);
    }
  }

  /** Resolves once all that a held pod needs is there. What is missing at home is missing there, and its kubelet says so. */
  async bring(pod: Pod, resolvers: PodContext): Promise<void> {
    const { sources = [], tokens } = this.#byPod.get(pod.metadata.uid) ?? {};
    await Promise.all([
      ...Array.from(sources, (source) => source.copied ?? this.#copy(source)),
      tokens && this.#copyTokens(pod, tokens, resolvers),
    ]);
  }

  release(uid: string): void {
    const { sources = [], tokens } = this.#byPod.get(uid) ?? {};
    this.#byPod.delete(uid);
    if (tokens) this.secrets.drop(tokens);
    for (const source of sources) {
      if (!source.users.delete(uid) || source.users.size > 0) continue;
      this.#sources.delete(`${source.kind}/${source.home.namespace}/${source.home.name}`);
      this.#cache.release(source);
      this.#copiesOf(source.kind).drop(source.there);
    }
  }

  #copiesOf(kind: SourceKind): Copies<ConfigMap> | Copies<Secret> {
    return kind === "ConfigMap" ? this.configMaps : this.secrets;
  }

  #copy(source: Source): Promise<void> {
    const copied = (source.copied = this.#read(source));
    copied.catch(() => source.copied === copied && (source.copied = undefined));
    return copied;
  }

  /** Labels and annotations stay at home, where one of them may well repeat a Secret's values. */
  async #read(source: Source): Promise<void> {
    const { kind, home, there, users } = source;
    const [found] = await this.#cache.read<KubeObject & Pick<ConfigMap, "data" | "binaryData"> & Pick<Secret, "type">>(
      source,
      kind === "Secret" ? resources.secrets : resources.configMaps,
      home,
    );
    if (users.size === 0) return;
    if (!found || optsOut(found.metadata)) {
      // The name is looked at again for each pod.
      source.copied = undefined;
      return this.#copiesOf(kind).put(there, null);
    }
    const { data, binaryData, type } = found;
    if (kind === "ConfigMap") return this.configMaps.put(there, { data, binaryData });
    // The remote's token controller would delete a Secret of that type, whose account it does not know.
    return this.secrets.put(there, { data, type: type === "kubernetes.io/service-account-token" ? "Opaque" : type });
  }

  async #copyTokens(pod: Pod, there: resources.ObjectRef, { resolveVolume }: PodContext): Promise<void> {
    const stored = this.secrets.get(there);
    const before = readGrants(stored);
    const wishes = tokensOf(pod.spec).map((token) => ({ ...token, path: tokenKey(token) }));
    const previous = wishes.map(({ path }) => ({
      path,
      mode: 0,
      content: Buffer.from(stored?.data?.[path] ?? "", "base64"),
      grant: before[path],
    }));
    const projected = { sources: wishes.map((serviceAccountToken) => ({ serviceAccountToken })) };
    const volume = await resolveVolume({ name: "tokens", projected }, { previous });
    if (volume.type !== "files") throw new WaitingError("The pod's tokens could not be had.", "FailedMount");
    if (!this.#byPod.has(pod.metadata.uid)) return;
    const grants = Object.fromEntries(volume.files.map(({ path, grant }) => [path, grant]));
    await this.secrets.put(there, {
      metadata: { annotations: { [grantsAnnotation]: JSON.stringify({ version: 1, grants }) } },
      data: Object.fromEntries(volume.files.map(({ path, content }) => [path, content.toString("base64")])),
    });
  }
}

/** Tokens whose grants cannot be read are asked for anew. */
function readGrants(secret: Secret | undefined): Record<string, TokenGrant | undefined> {
  const record = parseJson(secret?.metadata?.annotations?.[grantsAnnotation]) as
    | { version?: number; grants?: Record<string, TokenGrant> }
    | null
    | undefined;
  return (record?.version === 1 && record.grants) || {};
}
