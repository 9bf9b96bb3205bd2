/** The pod that is sent out. Every field is kept, known or not, but for those about its identity. */

import { hostOf } from "../../../exports/host.ts";
import {
  type Container,
  type Namespace,
  type Pod,
  type PodSpec,
  referenceTo,
  resources,
  type Volume,
} from "../../../exports/kube.ts";
import { shortHash } from "../../../exports/sdk.ts";
import { homeNamespace, homeUid, prefix, rootCaName } from "../keys.ts";
import { marked } from "../remote/ownership.ts";
import { homeFiles, homeVariable } from "./downward.ts";
import { withSources, type SourceUse } from "./references.ts";

export interface Destination {
  namespace: string;
  /** That namespace, for a pod that has no controller there yet. */
  owner: Namespace | undefined;
  origin: string;
  /** The remote name of a ConfigMap or a Secret. */
  nameOf(this: void, use: SourceUse): string;
  hostIP: string;
  /** Where the pod's tokens are good. */
  homeServer: URL;
}

type Projection = NonNullable<NonNullable<Volume["projected"]>["sources"]>[number];
export type TokenProjection = NonNullable<Projection["serviceAccountToken"]>;

export function copyName({ kind, name }: SourceUse, origin: string): string {
  return kind === "ConfigMap" && name === rootCaName ? `kube-root-ca.${origin}.crt` : name;
}

/** For the copy of a source that does not exist yet: a name that nobody else has a reason to take. */
export function reservedName(name: string, remoteNamespace: string): string {
  return `farlet-${shortHash(`${remoteNamespace}/${name}`, 20)}`;
}

/** For the copy that has only a Secret's certificate and key. A pod may have another, of the whole Secret. */
export function certificateName(name: string, remoteNamespace: string): string {
  return reservedName(`${name}/tls`, remoteNamespace);
}

export function isReservedName(name: string): boolean {
  return /^farlet-\w{20}$/.test(name);
}

export function tokenSecretName(uid: string): string {
  return `farlet-tokens-${uid}`;
}

export function tokenKey({ audience, expirationSeconds }: TokenProjection): string {
  return `token-${shortHash(JSON.stringify([audience, expirationSeconds]))}`;
}

export function tokensOf({ volumes = [] }: PodSpec): TokenProjection[] {
  return volumes
    .flatMap(({ projected }) => projected?.sources ?? [])
    .flatMap((source) => source.serviceAccountToken ?? []);
}

function withHomeTokens(volume: Volume, uid: string): Volume {
  const sources = volume.projected?.sources?.map(({ serviceAccountToken: token, ...source }): Projection =>
    token ? { secret: { name: tokenSecretName(uid), items: [{ key: tokenKey(token), path: token.path }] } } : source,
  );
  return sources ? { ...volume, projected: { ...volume.projected, sources } } : volume;
}

/** Without these two variables a client would show its token from home to the remote API server. */
function remoteContainer(container: Container, pod: Pod, { hostIP, homeServer }: Destination): Container {
  const own = (container.env ?? []).map((variable) => homeVariable(variable, pod, hostIP));
  const server = [
    { name: "KUBERNETES_SERVICE_HOST", value: hostOf(homeServer) },
    { name: "KUBERNETES_SERVICE_PORT", value: homeServer.port || "443" },
  ];
  return { ...container, env: [...server.filter(({ name }) => !own.some((one) => one.name === name)), ...own] };
}

function withoutOurKeys(map: Record<string, string> = {}): Record<string, string> {
  return Object.fromEntries(Object.entries(map).filter(([key]) => !key.startsWith(prefix)));
}

/** It has no UID yet, and its claims and its placement are still those from home. */
export function remotePod(pod: Pod, destination: Destination): Pod {
  const { namespace, owner, origin, nameOf } = destination;
  const { name, uid, labels, annotations } = pod.metadata;
  const spec = withSources(pod.spec, nameOf);
  const [volumes, carried] = homeFiles(spec.volumes, pod);
  const translate = (container: Container): Container => remoteContainer(container, pod, destination);
  return {
    metadata: marked(origin, "Pod", {
      name,
      namespace,
      uid: "",
      // `kubectl drain` asks for a controller. No other owner is sure to last as long as the pod does.
      ownerReferences: owner && [{ ...referenceTo(resources.namespaces, owner), controller: true }],
      labels: withoutOurKeys(labels),
      annotations: {
        ...withoutOurKeys(annotations),
        ...carried,
        [homeUid]: uid,
        [homeNamespace]: pod.metadata.namespace,
      },
    }),
    spec: {
      ...spec,
      serviceAccount: undefined,
      serviceAccountName: undefined,
      automountServiceAccountToken: false,
      volumes: volumes?.map((volume) => withHomeTokens(volume, uid)),
      initContainers: spec.initContainers?.map(translate),
      containers: spec.containers.map(translate),
      ephemeralContainers: spec.ephemeralContainers?.map(translate),
    },
  };
}
